find_package(PCL 1.13 REQUIRED QUIET COMPONENTS common)
pillarize_test(pcl_tests SOURCES pcl_test.cpp LIBRARIES pillarize::pcl)

# fuzz/run builds with these flags.
if(CMAKE_CXX_FLAGS MATCHES "fuzzer-no-link")
  add_executable(fuzz_files fuzz/files.cpp ${PROJECT_SOURCE_DIR}/client/cli/input/sensor/pcl_decoder.cpp)
  target_link_libraries(fuzz_files PRIVATE pillarize_cli_parts pcl_common ${PCL_IO_FILE})
  target_link_options(fuzz_files PRIVATE -fsanitize=fuzzer)
else()
  # Compiled all the same, so that it is linted and cannot fall behind.
  add_library(fuzz_files OBJECT fuzz/files.cpp)
  target_link_libraries(fuzz_files PRIVATE pillarize_cli_parts)
endif()
pillarize_target(fuzz_files)
