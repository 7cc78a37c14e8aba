add_executable(bare_grpc bare_grpc.cpp)
pillarize_target(bare_grpc)
target_link_libraries(bare_grpc PRIVATE pillarize_server)

add_executable(service_speed service_speed.cpp workload.cpp)
pillarize_target(service_speed)
target_link_libraries(service_speed
  PRIVATE pillarize::client pillarize::io $<$<BOOL:${PILLARIZE_CUDA}>:CUDA::cudart_static>)
add_dependencies(service_speed bare_grpc pillarize-server)
