find_package(benchmark CONFIG REQUIRED)

# They check what they time, with the tests' reference.
if(NOT PILLARIZE_TESTS)
  message(FATAL_ERROR "PILLARIZE_BENCHMARKS needs PILLARIZE_TESTS")
endif()

if(PILLARIZE_CUDA)
  add_subdirectory(kernels)
endif()
add_subdirectory(matrix)
if(PILLARIZE_CLIENT AND PILLARIZE_SERVER)
  add_subdirectory(service)
endif()
