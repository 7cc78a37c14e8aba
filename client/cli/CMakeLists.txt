find_package(CLI11 REQUIRED)
find_package(fmt REQUIRED)
find_package(nlohmann_json REQUIRED)
find_package(PCL 1.13 REQUIRED QUIET COMPONENTS common)
find_package(PkgConfig REQUIRED)
find_package(Threads REQUIRED)
pkg_check_modules(cairo REQUIRED IMPORTED_TARGET cairo)
# Asking PCL's package for this component would also search for VTK, Qt and MPI.
find_library(PCL_IO_FILE pcl_io HINTS ${PCL_LIBRARY_DIRS} REQUIRED)

# PCL's shared libraries take longer to load than a scan takes to convert, so the code that needs
# them is a module, which is opened for the first PCD or PLY file.
add_library(pillarize_pcl_decoder MODULE sensor_files/decode.cpp)
pillarize_target(pillarize_pcl_decoder)
target_link_libraries(pillarize_pcl_decoder PRIVATE pillarize::pcl ${PCL_IO_FILE})
file(RELATIVE_PATH module_folder
  ${CMAKE_INSTALL_FULL_BINDIR} ${CMAKE_INSTALL_FULL_LIBDIR}/pillarize)
set_target_properties(pillarize_pcl_decoder PROPERTIES
  LIBRARY_OUTPUT_DIRECTORY ${CMAKE_RUNTIME_OUTPUT_DIRECTORY}/${module_folder})

add_library(pillarize_sensor_files STATIC
  sensor_files/body.cpp sensor_files/pcd.cpp sensor_files/ply.cpp)
pillarize_target(pillarize_sensor_files)
target_include_directories(pillarize_sensor_files PUBLIC sensor_files)
target_link_libraries(pillarize_sensor_files PUBLIC pillarize::io)

add_executable(pillarize_cli
  advice.cpp
  arguments.cpp
  compare.cpp
  compare_files.cpp
  config.cpp
  console.cpp
  convert_folder.cpp
  drawing.cpp
  engine.cpp
  explain.cpp
  health.cpp
  inputs.cpp
  inspect.cpp
  json.cpp
  main.cpp
  numbers.cpp
  plan.cpp
  sample.cpp
  sensor_files/read.cpp
  settings.cpp
  survey.cpp
  view.cpp
  voxelize.cpp)
pillarize_target(pillarize_cli)
set_target_properties(pillarize_cli PROPERTIES OUTPUT_NAME pillarize)
target_link_libraries(pillarize_cli PRIVATE pillarize::client pillarize_sensor_files
  CLI11::CLI11 fmt::fmt nlohmann_json::nlohmann_json PkgConfig::cairo Threads::Threads ${CMAKE_DL_LIBS})
set_property(SOURCE arguments.cpp PROPERTY COMPILE_DEFINITIONS
  PILLARIZE_CLI_VERSION="${PROJECT_VERSION}")
set_property(SOURCE sensor_files/read.cpp PROPERTY COMPILE_DEFINITIONS
  PILLARIZE_PCL_DECODER="${module_folder}/libpillarize_pcl_decoder${CMAKE_SHARED_MODULE_SUFFIX}")
# These run once, and the optimiser would triple their build time.
set_property(SOURCE arguments.cpp PROPERTY COMPILE_OPTIONS -O0)
add_dependencies(pillarize_cli pillarize_pcl_decoder)

install(TARGETS pillarize_cli COMPONENT cli)
install(TARGETS pillarize_pcl_decoder DESTINATION ${CMAKE_INSTALL_LIBDIR}/pillarize COMPONENT cli)
