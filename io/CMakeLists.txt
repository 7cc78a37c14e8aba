find_package(yaml-cpp REQUIRED)
# ISA-L, for a CRC-32 that keeps up with the page cache.
find_path(ISAL_INCLUDE_DIR isa-l/crc.h REQUIRED)
find_library(ISAL_LIBRARY isal REQUIRED)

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
target_include_directories(pillarize_io SYSTEM PRIVATE ${ISAL_INCLUDE_DIR})
# yaml-cpp's target gained its namespace in 0.8.
set(yaml_target yaml-cpp)
if(TARGET yaml-cpp::yaml-cpp)
  set(yaml_target yaml-cpp::yaml-cpp)
endif()
target_link_libraries(pillarize_io PUBLIC pillarize::kernels PRIVATE ${yaml_target} ${ISAL_LIBRARY})
