#pragma once

#include "proto/reply.hpp"
#include "proto/request.hpp"
#include "server/engine.hpp"

/// Between pillarize.v1's messages and the engine, whichever way they travel.
namespace pillarize::server {

DecodedRequest decode_request(const v1::VoxelizeRequest& request, const wire::Pieces& points,
                              const Config& config, Device points_device = {});

/// Describes the outcome, a failure too, in `reply`, and returns views of any tensors.
wire::TensorPieces describe_outcome(const Outcome& outcome, v1::VoxelizeReply& reply);

}  // namespace pillarize::server
