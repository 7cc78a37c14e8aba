# fuzz/run builds with these flags.
if(CMAKE_CXX_FLAGS MATCHES "fuzzer-no-link")
  add_executable(fuzz_files fuzz/files.cpp)
  target_link_options(fuzz_files PRIVATE -fsanitize=fuzzer)
else()
  # Compiled all the same, so that it is linted and cannot fall behind.
  add_library(fuzz_files OBJECT fuzz/files.cpp)
endif()
target_link_libraries(fuzz_files PRIVATE pillarize::weights)
pillarize_target(fuzz_files)
