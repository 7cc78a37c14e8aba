find_package(PCL 1.13 QUIET COMPONENTS common)
if(NOT PCL_FOUND)
  message(STATUS "PCL was not found: pillarize::pcl is left out")
  return()
endif()

pillarize_library(pcl pcl.cpp)
target_link_libraries(pillarize_pcl PUBLIC pillarize::kernels pcl_common)
