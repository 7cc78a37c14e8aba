find_package(Threads REQUIRED)

pillarize_library(client
  call.cpp channel.cpp client.cpp connections.cpp credentials.cpp grpc_stream.cpp
  local_link.cpp mapped_regions.cpp points.cpp target.cpp)
target_link_libraries(pillarize_client
  PUBLIC pillarize::proto pillarize::transport
  PRIVATE gRPC::grpc++ protobuf::libprotobuf Threads::Threads)

if(PILLARIZE_SERVER)
  find_package(CLI11 CONFIG REQUIRED)
  add_executable(pillarize-probe probe.cpp)
  pillarize_target(pillarize-probe)
  target_compile_options(pillarize-probe PRIVATE -O0)
  target_link_libraries(pillarize-probe PRIVATE pillarize::client CLI11::CLI11)
  install(TARGETS pillarize-probe COMPONENT server)
endif()
