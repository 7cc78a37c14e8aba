find_package(nlohmann_json CONFIG REQUIRED)

add_executable(busy_client busy_client.cpp)
pillarize_target(busy_client)
target_link_libraries(busy_client PRIVATE pillarize::client pillarize_test_support)
set_target_properties(busy_client PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests/bin)

# Without gRPC, so that the fuzzer can link it.
add_library(test_messages STATIC messages.cpp)
pillarize_target(test_messages)
target_include_directories(test_messages PUBLIC .)
target_link_libraries(test_messages PUBLIC pillarize::proto pillarize_test_support protobuf::libprotobuf)

add_library(service_harness STATIC harness.cpp)
pillarize_target(service_harness)
target_include_directories(service_harness PUBLIC .)
target_compile_options(service_harness PRIVATE -O0)
target_link_libraries(service_harness
  PUBLIC pillarize::client pillarize_server pillarize_test_support)
add_dependencies(service_harness pillarize-probe pillarize-server)

pillarize_test(service_tests
  SOURCES client_test.cpp codec_test.cpp limits_test.cpp plain_stub_test.cpp process_test.cpp
          shared_memory_test.cpp tsan_grpc.cpp
  LIBRARIES service_harness test_messages nlohmann_json::nlohmann_json)
add_dependencies(service_tests busy_client)

pillarize_test(service_contract_tests
  SOURCES contract_test.cpp
  LIBRARIES pillarize_contract_tests service_harness)

if(PILLARIZE_CUDA)
  target_sources(service_tests PRIVATE gpu_test.cpp)
endif()
