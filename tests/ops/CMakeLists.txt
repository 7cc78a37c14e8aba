add_library(pillarize_fuzz_targets STATIC fuzz/decoders.cpp)
pillarize_target(pillarize_fuzz_targets)
target_include_directories(pillarize_fuzz_targets PUBLIC .)
target_link_libraries(pillarize_fuzz_targets PUBLIC pillarize_inference test_messages)

# fuzz/run builds with these flags.
if(CMAKE_CXX_FLAGS MATCHES "fuzzer-no-link")
  add_executable(fuzz_messages fuzz/main.cpp)
  target_link_options(fuzz_messages PRIVATE -fsanitize=fuzzer)
else()
  # Compiled all the same, so that it is linted and cannot fall behind.
  add_library(fuzz_messages OBJECT fuzz/main.cpp)
endif()
pillarize_target(fuzz_messages)
target_link_libraries(fuzz_messages PRIVATE pillarize_fuzz_targets)

pillarize_test(decoder_tests SOURCES decoders_test.cpp LIBRARIES pillarize_fuzz_targets)

pillarize_test(load_tests
  SOURCES load.cpp mixed_user.cpp overload_test.cpp replicas_test.cpp soak_test.cpp
  LIBRARIES pillarize_fuzz_targets service_harness)

# The image's client, so that it is linted and tested.
add_executable(pillarize-example-client ${PROJECT_SOURCE_DIR}/docker/example_client.cpp)
pillarize_target(pillarize-example-client)
target_link_libraries(pillarize-example-client PRIVATE pillarize::client pillarize::io)
