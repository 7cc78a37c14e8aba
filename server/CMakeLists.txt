find_package(CLI11 CONFIG REQUIRED)
find_package(nlohmann_json CONFIG REQUIRED)
find_package(OpenSSL REQUIRED)
find_package(prometheus-cpp CONFIG REQUIRED)
find_package(spdlog CONFIG REQUIRED)

# All of the server but its command line, so that tests can run it in their own process.
add_library(pillarize_server STATIC
  acceptor.cpp budget.cpp container.cpp engine.cpp grpc_calls.cpp listener.cpp
  local_session.cpp log.cpp metrics.cpp regions.cpp server.cpp tls.cpp
  voxelizer_service.cpp watchdog.cpp worker.cpp inference/service.cpp)
pillarize_target(pillarize_server)
pillarize_protoc(pillarize_server pillarize/v1/voxelizer.proto SERVICE ROOT ${PROJECT_SOURCE_DIR}/proto)
pillarize_protoc(pillarize_server inference.proto SERVICE ROOT ${CMAKE_CURRENT_SOURCE_DIR}/inference)
target_compile_definitions(pillarize_server PUBLIC PILLARIZE_SERVER_VERSION="${PROJECT_VERSION}")
target_link_libraries(pillarize_server
  PUBLIC pillarize::proto pillarize_inference gRPC::grpc++ protobuf::libprotobuf
  PRIVATE gRPC::grpc++_reflection nlohmann_json::nlohmann_json OpenSSL::SSL prometheus-cpp::pull
          pillarize::weights spdlog::spdlog)

add_subdirectory(inference)

add_executable(pillarize-server main.cpp options.cpp)
pillarize_target(pillarize-server)
target_link_libraries(pillarize-server PRIVATE pillarize_server pillarize::weights CLI11::CLI11)
# CLI11 runs once, and takes the optimiser longer than the rest of the server.
set_source_files_properties(options.cpp PROPERTIES COMPILE_OPTIONS -O0)
install(TARGETS pillarize-server COMPONENT server)
