#pragma once

#include <grpcpp/impl/service_type.h>

#include <memory>

#include "server/grpc_calls.hpp"

namespace pillarize::server {

/// pillarize.v1.Voxelizer.
std::unique_ptr<grpc::Service> make_voxelizer_service(GrpcCalls& calls);

/// inference.GRPCInferenceService, for Triton's and KServe's clients.
std::unique_ptr<grpc::Service> make_inference_service(GrpcCalls& calls);

}  // namespace pillarize::server
