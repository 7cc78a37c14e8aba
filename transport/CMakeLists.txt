find_package(Threads REQUIRED)

pillarize_library(transport local_socket.cpp region.cpp spread.cpp)
target_include_directories(pillarize_transport PUBLIC $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}>)
target_link_libraries(pillarize_transport PUBLIC pillarize::kernels PRIVATE Threads::Threads)

if(PILLARIZE_CUDA)
  target_sources(pillarize_transport PRIVATE gpu.cpp)
  target_link_libraries(pillarize_transport PRIVATE CUDA::cudart_static)
else()
  target_sources(pillarize_transport PRIVATE gpu_absent.cpp)
endif()
