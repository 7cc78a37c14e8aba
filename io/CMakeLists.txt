find_package(yaml-cpp REQUIRED)
# ISA-L, for a CRC-32 that keeps up with the page cache.
find_path(ISAL_INCLUDE_DIR isa-l/crc.h REQUIRED)
find_library(ISAL_LIBRARY isal REQUIRED)
find_path(LZF_INCLUDE_DIR lzf.h PATH_SUFFIXES liblzf REQUIRED)
find_library(LZF_LIBRARY lzf REQUIRED)
find_path(FAST_FLOAT_INCLUDE_DIR fast_float/fast_float.h REQUIRED)

pillarize_library(io
  src/autoware.cpp
  src/clouds/array.cpp
  src/clouds/bin.cpp
  src/clouds/formats.cpp
  src/clouds/lines.cpp
  src/clouds/pcd.cpp
  src/clouds/ply.cpp
  src/clouds/records.cpp
  src/clouds/table.cpp
  src/clouds/table_header.cpp
  src/clouds/width.cpp
  src/config.cpp
  src/file.cpp
  src/frame_file.cpp
  src/npy.cpp
  src/npz.cpp
  src/opencood.cpp
  src/openpcdet.cpp
  src/scene.cpp
  src/training_configs.cpp
  src/yaml.cpp
  src/zip.cpp)
target_include_directories(pillarize_io SYSTEM PRIVATE
  ${FAST_FLOAT_INCLUDE_DIR} ${ISAL_INCLUDE_DIR} ${LZF_INCLUDE_DIR})
# yaml-cpp's target gained its namespace in 0.8.
set(yaml_target yaml-cpp)
if(TARGET yaml-cpp::yaml-cpp)
  set(yaml_target yaml-cpp::yaml-cpp)
endif()
target_link_libraries(pillarize_io
  PUBLIC pillarize::kernels PRIVATE ${yaml_target} ${ISAL_LIBRARY} ${LZF_LIBRARY})

# A target of its own, since loading Protobuf would slow the start of programs that read no weights.
# Current Protobuf must be found by its own config, which knows of Abseil. Debian's has none.
find_package(Protobuf CONFIG QUIET GLOBAL)
if(NOT Protobuf_FOUND)
  find_package(Protobuf MODULE REQUIRED GLOBAL)
endif()
find_package(ONNX CONFIG REQUIRED GLOBAL)
find_package(nlohmann_json REQUIRED GLOBAL)
pillarize_library(weights
  src/weights/onnx.cpp
  src/weights/onnx_axes.cpp
  src/weights/onnx_constants.cpp
  src/weights/safetensors.cpp
  src/weights/state_dict.cpp
  src/weights/weights.cpp)
# ONNX's targets gained their namespace in 1.18.
target_link_libraries(pillarize_weights PUBLIC pillarize::io PRIVATE
  $<IF:$<TARGET_EXISTS:ONNX::onnx_proto>,ONNX::onnx_proto,onnx_proto> protobuf::libprotobuf
  $<BUILD_INTERFACE:nlohmann_json::nlohmann_json>)
# These run once, on a few thousand numbers.
target_compile_options(pillarize_weights PRIVATE -Os)
