# Run before anything else when pip builds the package, whose user sees little but the last error:
# one message names every system package that is missing.

function(pillarize_require command file debian conda)
  cmake_language(CALL ${command} found ${file} NO_CACHE)
  if(NOT found)
    set(missing_debian ${missing_debian} ${debian} PARENT_SCOPE)
    set(missing_conda ${missing_conda} ${conda} PARENT_SCOPE)
  endif()
endfunction()

pillarize_require(find_path hwy/highway.h libhwy-dev libhwy)
pillarize_require(find_path yaml-cpp/yaml.h libyaml-cpp-dev yaml-cpp)
pillarize_require(find_path isa-l/crc.h libisal-dev isa-l)
pillarize_require(find_library lzf liblzf-dev liblzf)
pillarize_require(find_path fast_float/fast_float.h libfast-float-dev fast_float)
pillarize_require(find_path onnx/onnx_pb.h libonnx-dev libonnx)
pillarize_require(find_path google/protobuf/message.h libprotobuf-dev libprotobuf)
pillarize_require(find_path nlohmann/json.hpp nlohmann-json3-dev nlohmann_json)
if(NOT DEFINED PILLARIZE_CLIENT OR PILLARIZE_CLIENT)
  pillarize_require(find_path grpcpp/grpcpp.h libgrpc++-dev libgrpc)
  pillarize_require(find_program protoc protobuf-compiler libprotobuf)
  pillarize_require(find_program grpc_cpp_plugin protobuf-compiler-grpc libgrpc)
endif()

if(missing_debian)
  list(REMOVE_DUPLICATES missing_conda)
  list(JOIN missing_debian " " missing_debian)
  list(JOIN missing_conda " " missing_conda)
  message(FATAL_ERROR "pillarize needs system packages that are not installed.\n"
    "  Debian or Ubuntu: apt-get install ${missing_debian}\n"
    "  conda-forge: conda install ${missing_conda}")
endif()
