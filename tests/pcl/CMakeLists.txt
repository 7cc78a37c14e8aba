find_package(PCL 1.13 REQUIRED QUIET COMPONENTS common)
# Asking PCL's package for this component would also search for VTK, Qt and MPI.
find_library(PCL_IO_FILE pcl_io HINTS ${PCL_LIBRARY_DIRS} REQUIRED)
add_compile_options(-include ${CMAKE_CURRENT_SOURCE_DIR}/boost_for_clang.hpp)

pillarize_test(pcl_tests SOURCES adapter_test.cpp readers_test.cpp
  LIBRARIES pillarize::io pillarize::pcl ${PCL_IO_FILE})

# tests/cli/test_cli_server.py runs it.
if(PILLARIZE_CLIENT)
  add_executable(pcl_client ${PROJECT_SOURCE_DIR}/examples/cpp/pcl_client.cpp)
  pillarize_target(pcl_client)
  target_compile_options(pcl_client PRIVATE -O0)
  target_link_libraries(pcl_client PRIVATE pillarize::client pillarize::pcl ${PCL_IO_FILE})
  set_target_properties(pcl_client PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests/bin)
endif()
