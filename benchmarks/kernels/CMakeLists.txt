# They check what they time, with the tests' reference.
if(NOT PILLARIZE_TESTS)
  message(FATAL_ERROR "PILLARIZE_BENCHMARKS needs PILLARIZE_TESTS")
endif()

add_library(pillarize_benchmark_cases STATIC cases.cpp)
pillarize_target(pillarize_benchmark_cases)
target_link_libraries(pillarize_benchmark_cases
  PUBLIC pillarize_test_support benchmark::benchmark PRIVATE pillarize::io)

add_executable(cpu_benchmark cpu.cpp)
pillarize_target(cpu_benchmark)
target_link_libraries(cpu_benchmark PRIVATE pillarize_benchmark_cases)

if(PILLARIZE_CUDA)
  add_executable(gpu_benchmark gpu.cpp)
  pillarize_target(gpu_benchmark)
  target_link_libraries(gpu_benchmark PRIVATE pillarize_benchmark_cases ${CMAKE_DL_LIBS})
endif()
