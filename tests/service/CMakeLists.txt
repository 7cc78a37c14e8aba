find_package(nlohmann_json CONFIG REQUIRED)

add_executable(busy_client busy_client.cpp)
pillarize_target(busy_client)
target_link_libraries(busy_client PRIVATE pillarize::client pillarize_test_support)
set_target_properties(busy_client PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests/bin)

pillarize_test(service_tests
  SOURCES client_test.cpp codec_test.cpp harness.cpp limits_test.cpp plain_stub_test.cpp
          process_test.cpp shared_memory_test.cpp
  LIBRARIES pillarize::client pillarize_server nlohmann_json::nlohmann_json)
add_dependencies(service_tests busy_client pillarize-probe pillarize-server)
