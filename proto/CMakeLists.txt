# Current Protobuf must be found by its own config, which knows of Abseil. Debian's has none.
find_package(Protobuf CONFIG QUIET GLOBAL)
if(NOT Protobuf_FOUND)
  find_package(Protobuf MODULE REQUIRED GLOBAL)
endif()
find_package(gRPC CONFIG REQUIRED GLOBAL)

# Compiles `file`, a .proto named from the current folder, into `target`. With SERVICE it compiles
# only the gRPC service, and otherwise only the messages.
function(pillarize_protoc target file)
  cmake_parse_arguments(PARSE_ARGV 2 arg "SERVICE" "ROOT" "")
  if(NOT arg_ROOT)
    set(arg_ROOT ${CMAKE_CURRENT_SOURCE_DIR})
  endif()
  set(folder ${CMAKE_CURRENT_BINARY_DIR}/generated)
  string(REGEX REPLACE "\\.proto$" "" stem ${folder}/${file})
  if(arg_SERVICE)
    set(stem ${stem}.grpc)
    set(generator --grpc_out=${folder} --plugin=protoc-gen-grpc=$<TARGET_FILE:gRPC::grpc_cpp_plugin>)
  else()
    set(generator --cpp_out=${folder})
  endif()
  file(MAKE_DIRECTORY ${folder})
  add_custom_command(OUTPUT ${stem}.pb.cc ${stem}.pb.h
    COMMAND protobuf::protoc -I${arg_ROOT} ${generator} ${arg_ROOT}/${file}
    DEPENDS ${arg_ROOT}/${file} VERBATIM)
  target_sources(${target} PRIVATE ${stem}.pb.cc ${stem}.pb.h)
  set_source_files_properties(${stem}.pb.cc PROPERTIES COMPILE_OPTIONS -w)
  target_include_directories(${target} SYSTEM PUBLIC $<BUILD_INTERFACE:${folder}>)
endfunction()

pillarize_library(proto pieces.cpp reply.cpp request.cpp spec.cpp status.cpp)
pillarize_protoc(pillarize_proto pillarize/v1/voxelizer.proto)
pillarize_protoc(pillarize_proto pillarize/v1/local.proto)
target_include_directories(pillarize_proto PUBLIC $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}>)
target_link_libraries(pillarize_proto PUBLIC pillarize::kernels PRIVATE protobuf::libprotobuf)

install(FILES pillarize/v1/voxelizer.proto
  DESTINATION ${CMAKE_INSTALL_DATADIR}/pillarize/proto/pillarize/v1 COMPONENT development)
