#pragma once

#include <grpcpp/impl/service_type.h>

#include <memory>

#include "proto/grpc_buffer.hpp"
#include "server/grpc_calls.hpp"

namespace pillarize::server {

/// Answers at once with `reply_to(question)`. These methods are raw too, since only wire::parse
/// bounds what a message can grow to.
template <typename Question>
grpc::ServerUnaryReactor* answer(grpc::CallbackServerContext* context,
                                 const grpc::ByteBuffer* request, grpc::ByteBuffer* reply,
                                 auto reply_to) {
  grpc::Status status;
  try {
    Question question;
    wire::parse(wire::Received(*request).parts(), question, {}, {});
    *reply = wire::to_buffer(wire::serialize(reply_to(question)));
  } catch (...) {
    status = wire::to_grpc(wire::current_status());
  }
  grpc::ServerUnaryReactor* reactor = context->DefaultReactor();
  reactor->Finish(status);
  return reactor;
}

/// pillarize.v1.Voxelizer.
std::unique_ptr<grpc::Service> make_voxelizer_service(GrpcCalls& calls);

/// inference.GRPCInferenceService, for Triton's and KServe's clients.
std::unique_ptr<grpc::Service> make_inference_service(GrpcCalls& calls);

}  // namespace pillarize::server
