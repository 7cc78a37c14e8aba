find_package(benchmark CONFIG REQUIRED)

add_subdirectory(kernels)
add_subdirectory(matrix)
if(PILLARIZE_CLIENT AND PILLARIZE_SERVER)
  add_subdirectory(service)
  add_subdirectory(ops)
endif()
