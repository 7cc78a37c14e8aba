find_package(Python 3.10 COMPONENTS Interpreter Development.Module)
if(NOT Python_FOUND)
  message(FATAL_ERROR "The Python package needs Python 3.10 or later with its headers: python3-dev")
endif()
if(NOT SKBUILD)
  execute_process(COMMAND ${Python_EXECUTABLE} -m nanobind --cmake_dir
    OUTPUT_VARIABLE nanobind_ROOT OUTPUT_STRIP_TRAILING_WHITESPACE)
endif()
find_package(nanobind 3.1 CONFIG REQUIRED)

# What pip builds uses the stable ABI, which leaves nanobind's core to the nanobind-backend package.
if(SKBUILD_SABI_COMPONENT)
  set(stable_abi BACKEND_MODULE nanobind_backend)
endif()
set(package ${PROJECT_BINARY_DIR}/python/pillarize)

function(pillarize_extension target name)
  nanobind_add_module(${target} NOMINSIZE NB_SUPPRESS_WARNINGS src/arrays.cpp src/gil.cpp ${ARGN}
    ${stable_abi})
  pillarize_target(${target})
  # Only the entry point is exported, so that our CUDA runtime and messages never meet another's.
  target_link_options(${target} PRIVATE LINKER:--exclude-libs,ALL)
  # See src/gil.cpp.
  target_link_options(${target} PRIVATE LINKER:--wrap=__gxx_personality_v0)
  set_target_properties(${target} PROPERTIES OUTPUT_NAME ${name} LIBRARY_OUTPUT_DIRECTORY ${package})
  install(TARGETS ${target} DESTINATION pillarize COMPONENT python EXCLUDE_FROM_ALL)
endfunction()

pillarize_extension(pillarize_python _native
  src/encoder.cpp
  src/files.cpp
  src/module.cpp
  src/spec.cpp
  src/sweeps.cpp
  src/training.cpp
  src/voxelizer.cpp)
target_link_libraries(pillarize_python PRIVATE pillarize::weights)
set_source_files_properties(src/module.cpp PROPERTIES
  COMPILE_DEFINITIONS PILLARIZE_PYTHON_VERSION="${PROJECT_VERSION}")
if(TARGET pillarize::client)
  pillarize_extension(pillarize_python_grpc _grpc src/client.cpp)
  target_link_libraries(pillarize_python_grpc PRIVATE pillarize::client pillarize::io)
  add_dependencies(pillarize_python pillarize_python_grpc)
endif()
if(SKBUILD)
  install(FILES _pillarize_commands.py DESTINATION . COMPONENT python)
  # nanobind's headers are compiled in.
  file(GLOB licence ${nanobind_DIR}/../../nanobind-*.dist-info/licenses/LICENSE)
  install(FILES ${licence} DESTINATION ${SKBUILD_METADATA_DIR}/licenses/nanobind COMPONENT python)
endif()

# Links to the sources make build/python an importable package.
file(MAKE_DIRECTORY ${package})
file(GLOB sources CONFIGURE_DEPENDS pillarize/*.py pillarize/*.pyi pillarize/py.typed pillarize/torch)
foreach(source IN LISTS sources)
  cmake_path(GET source FILENAME name)
  file(CREATE_LINK ${source} ${package}/${name} SYMBOLIC)
endforeach()
