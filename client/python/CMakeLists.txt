find_package(Python 3.10 COMPONENTS Interpreter Development.Module)
if(NOT Python_FOUND)
  message(FATAL_ERROR "The Python package needs Python 3.10 or later with its headers: python3-dev")
endif()
if(NOT SKBUILD)
  execute_process(COMMAND ${Python_EXECUTABLE} -m nanobind --cmake_dir
    OUTPUT_VARIABLE nanobind_ROOT OUTPUT_STRIP_TRAILING_WHITESPACE)
endif()
find_package(nanobind 3.1 CONFIG REQUIRED)

nanobind_add_module(pillarize_python NOMINSIZE NB_SUPPRESS_WARNINGS
  src/arrays.cpp
  src/encoder.cpp
  src/files.cpp
  src/gil.cpp
  src/module.cpp
  src/spec.cpp
  src/sweeps.cpp
  src/training.cpp
  src/voxelizer.cpp)
pillarize_target(pillarize_python)
target_link_libraries(pillarize_python PRIVATE pillarize::kernels pillarize::weights)
target_compile_definitions(pillarize_python PRIVATE PILLARIZE_PYTHON_VERSION="${PROJECT_VERSION}")
if(TARGET pillarize::client)
  target_sources(pillarize_python PRIVATE src/client.cpp)
  target_link_libraries(pillarize_python PRIVATE pillarize::client)
  set_source_files_properties(src/module.cpp PROPERTIES COMPILE_DEFINITIONS PILLARIZE_PYTHON_CLIENT)
endif()
# Only the entry point is exported, so that our CUDA runtime and messages never meet another's.
target_link_options(pillarize_python PRIVATE LINKER:--exclude-libs,ALL)
# See src/gil.cpp.
target_link_options(pillarize_python PRIVATE LINKER:--wrap=__gxx_personality_v0)

set(package ${PROJECT_BINARY_DIR}/python/pillarize)
set_target_properties(pillarize_python PROPERTIES
  OUTPUT_NAME _native LIBRARY_OUTPUT_DIRECTORY ${package})
install(TARGETS pillarize_python DESTINATION pillarize COMPONENT python EXCLUDE_FROM_ALL)

# Links to the sources make build/python an importable package.
file(MAKE_DIRECTORY ${package})
file(GLOB sources CONFIGURE_DEPENDS pillarize/*.py pillarize/*.pyi pillarize/py.typed pillarize/torch)
foreach(source IN LISTS sources)
  cmake_path(GET source FILENAME name)
  file(CREATE_LINK ${source} ${package}/${name} SYMBOLIC)
endforeach()
