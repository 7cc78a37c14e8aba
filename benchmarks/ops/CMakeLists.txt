add_executable(bare_replies bare_replies.cpp)
pillarize_target(bare_replies)
target_link_libraries(bare_replies PRIVATE gRPC::grpc++)
