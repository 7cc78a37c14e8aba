#pragma once

#include <memory>

namespace grpc {
class Service;
}

namespace pillarize::server {

class GrpcCalls;

/// pillarize.v1.Voxelizer.
std::unique_ptr<grpc::Service> make_voxelizer_service(GrpcCalls& calls);

}  // namespace pillarize::server
