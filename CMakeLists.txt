cmake_minimum_required(VERSION 3.25)
project(pillarize VERSION 0.1.0 LANGUAGES C CXX)

option(PILLARIZE_IO "Build the readers and writers of configs and arrays" ON)
option(PILLARIZE_CLIENT "Build the C++ SDK" ON)
option(PILLARIZE_SERVER "Build pillarize-server" ON)
option(PILLARIZE_CLI "Build the PCL adapter and the pillarize command" ON)
option(PILLARIZE_PYTHON "Build the Python extension" OFF)
option(PILLARIZE_TESTS "Build the tests and examples" OFF)
option(PILLARIZE_BENCHMARKS "Build the benchmarks" OFF)

include(GNUInstallDirs)
include(cmake/Toolchain.cmake)
include(cmake/Targets.cmake)

add_subdirectory(kernels)

if(PILLARIZE_TESTS)
  enable_testing()
  add_subdirectory(tests)
endif()
