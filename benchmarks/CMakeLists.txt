find_package(benchmark CONFIG REQUIRED)

add_subdirectory(kernels)
if(PILLARIZE_CLIENT AND PILLARIZE_SERVER)
  add_subdirectory(service)
  if(EXISTS ${CMAKE_CURRENT_SOURCE_DIR}/ops/CMakeLists.txt)
    add_subdirectory(ops)
  endif()
endif()
