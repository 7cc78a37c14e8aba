# The messages of both services and their codecs need no gRPC, so the fuzzer links them alone.
add_library(pillarize_inference STATIC codec.cpp models.cpp ../checks.cpp ../messages.cpp)
pillarize_target(pillarize_inference)
pillarize_protoc(pillarize_inference inference.proto)
target_link_libraries(pillarize_inference PUBLIC pillarize::proto pillarize::transport pillarize::io protobuf::libprotobuf)
