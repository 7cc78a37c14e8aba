find_package(CLI11 REQUIRED)
find_package(fmt REQUIRED)
find_package(nlohmann_json REQUIRED)
find_package(PkgConfig REQUIRED)
find_package(Threads REQUIRED)
pkg_check_modules(cairo REQUIRED IMPORTED_TARGET cairo libpng)

# What the program and its modules share.
add_library(pillarize_cli_parts STATIC
  input/frames.cpp
  input/search.cpp
  input/settings.cpp
  report/advice.cpp
  report/console.cpp
  report/survey.cpp)
pillarize_target(pillarize_cli_parts)
target_include_directories(pillarize_cli_parts PUBLIC .)
target_link_libraries(pillarize_cli_parts PUBLIC pillarize::io fmt::fmt Threads::Threads)
# g++ 13 warns falsely of the copies that it inlines, as where fmt 9 formats floats.
if(CMAKE_CXX_COMPILER_ID STREQUAL GNU AND CMAKE_CXX_COMPILER_VERSION VERSION_GREATER_EQUAL 13)
  target_compile_options(pillarize_cli_parts PUBLIC -Wno-array-bounds -Wno-stringop-overflow)
endif()

add_executable(pillarize_cli
  arguments.cpp
  commands/compare/compare.cpp
  commands/compare/differences.cpp
  commands/config.cpp
  commands/demo.cpp
  commands/explain.cpp
  commands/health.cpp
  commands/inspect.cpp
  commands/sample.cpp
  commands/view/view.cpp
  commands/voxelize/folder.cpp
  commands/voxelize/outcome.cpp
  commands/voxelize/output_folder.cpp
  commands/voxelize/outputs.cpp
  commands/voxelize/record.cpp
  commands/voxelize/voxelize.cpp
  main.cpp
  module.cpp)
pillarize_target(pillarize_cli)
set_target_properties(pillarize_cli PROPERTIES OUTPUT_NAME pillarize)
target_link_libraries(pillarize_cli PRIVATE pillarize_cli_parts
  CLI11::CLI11 nlohmann_json::nlohmann_json ${CMAKE_DL_LIBS})
set_property(SOURCE arguments.cpp PROPERTY COMPILE_DEFINITIONS
  PILLARIZE_CLI_VERSION="${PROJECT_VERSION}")
# These run once, and the optimiser would triple their build time.
set_property(SOURCE arguments.cpp PROPERTY COMPILE_OPTIONS -O0)
install(TARGETS pillarize_cli COMPONENT cli)

file(RELATIVE_PATH module_folder
  ${CMAKE_INSTALL_FULL_BINDIR} ${CMAKE_INSTALL_FULL_LIBDIR}/pillarize)
set_property(SOURCE module.cpp PROPERTY COMPILE_DEFINITIONS
  PILLARIZE_MODULE_FOLDER="${module_folder}")

# Adds lib/pillarize/<name>.so, which module.hpp loads.
function(pillarize_module name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "" "SOURCES;LIBRARIES")
  set(target pillarize_${name}_module)
  add_library(${target} MODULE ${arg_SOURCES})
  pillarize_target(${target})
  target_link_libraries(${target} PRIVATE pillarize_cli_parts ${arg_LIBRARIES})
  set_target_properties(${target} PROPERTIES PREFIX "" OUTPUT_NAME ${name}
    LIBRARY_OUTPUT_DIRECTORY ${CMAKE_RUNTIME_OUTPUT_DIRECTORY}/${module_folder})
  add_dependencies(pillarize_cli ${target})
  install(TARGETS ${target} DESTINATION ${CMAKE_INSTALL_LIBDIR}/pillarize COMPONENT cli)
endfunction()

pillarize_module(picture
  SOURCES commands/view/drawing.cpp commands/view/picture.cpp LIBRARIES PkgConfig::cairo)
pillarize_module(weights SOURCES input/weights.cpp LIBRARIES pillarize::weights)
pillarize_module(remote SOURCES commands/remote.cpp LIBRARIES pillarize::client)
