add_executable(gpu_benchmark cases.cpp gpu.cpp)
pillarize_target(gpu_benchmark)
target_link_libraries(gpu_benchmark
  PRIVATE pillarize_test_support pillarize::io benchmark::benchmark ${CMAKE_DL_LIBS})

add_executable(rig_benchmark rig.cpp)
pillarize_target(rig_benchmark)
target_link_libraries(rig_benchmark PRIVATE pillarize_test_support pillarize::io)
