find_package(PCL 1.13 REQUIRED QUIET COMPONENTS common)

pillarize_library(pcl pcl.cpp)
target_link_libraries(pillarize_pcl PUBLIC pillarize::kernels pcl_common)
