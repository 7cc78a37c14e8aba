#pragma once

#include <memory>

namespace grpc {
class Service;
}

namespace pillarize::server {

class GrpcCalls;

/// inference.GRPCInferenceService, for Triton's and KServe's clients.
std::unique_ptr<grpc::Service> make_inference_service(GrpcCalls& calls);

}  // namespace pillarize::server
