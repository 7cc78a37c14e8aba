# A user's project, which has pillarize either installed or as a subfolder.
cmake_minimum_required(VERSION 3.25)
project(outside LANGUAGES C CXX)

set(source ${CMAKE_CURRENT_SOURCE_DIR}/../../..)
if(INSTALLED)
  find_package(pillarize 0.1 REQUIRED)
else()
  add_subdirectory(${source} pillarize)
endif()

add_executable(fingerprint ../fingerprint.cpp)
target_link_libraries(fingerprint PRIVATE pillarize::kernels)

if(TARGET pillarize::pcl)
  add_executable(service service.cpp)
  target_link_libraries(service PRIVATE pillarize::client pillarize::pcl)
endif()
