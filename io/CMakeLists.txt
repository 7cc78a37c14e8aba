find_package(yaml-cpp REQUIRED)
find_path(DEFLATE_INCLUDE_DIR libdeflate.h REQUIRED)
find_library(DEFLATE_LIBRARY deflate REQUIRED)

pillarize_library(io
  src/autoware.cpp
  src/cloud_file.cpp
  src/config.cpp
  src/file.cpp
  src/frame_file.cpp
  src/npy.cpp
  src/npz.cpp
  src/openpcdet.cpp
  src/scene.cpp
  src/width.cpp
  src/yaml.cpp
  src/zip.cpp)
target_include_directories(pillarize_io SYSTEM PRIVATE ${DEFLATE_INCLUDE_DIR})
# yaml-cpp's target gained its namespace in 0.8.
set(yaml_target yaml-cpp)
if(TARGET yaml-cpp::yaml-cpp)
  set(yaml_target yaml-cpp::yaml-cpp)
endif()
target_link_libraries(pillarize_io PUBLIC pillarize::kernels PRIVATE ${yaml_target} ${DEFLATE_LIBRARY})
