#pragma once

#include <map>
#include <span>
#include <string>
#include <vector>

#include "pillarize/cloud.hpp"
#include "pillarize/spec.hpp"
#include "pillarize/v1/voxelizer.pb.h"
#include "proto/pieces.hpp"
#include "proto/spec.hpp"

namespace pillarize::wire {

/// Describes the frames in `header`, and returns a view of each cloud's bytes with its owner.
Pieces encode(std::span<const Frame> frames, v1::VoxelizeRequest& header);

/// The whole message. It borrows the points.
Pieces serialize_request(const v1::VoxelizeRequest& header, const Pieces& points);

/// Fills `header`, then returns each cloud's bytes, copied into one block of `allocator`.
/// `later` is as in parse().
Pieces parse_request(Parts message, v1::VoxelizeRequest& header, const Allocator& allocator,
                     std::function<void()>* later = nullptr);

/// What a request asks for. Its clouds own their bytes, and have yet to pass capacity().
struct Batch {
  ResolvedSpec spec;
  std::vector<Frame> frames;
};

/// Throws InvalidArgument, naming the cause.
Batch decode(const v1::VoxelizeRequest& header, const Pieces& points,
             const std::map<std::string, Spec>& models = {});

}  // namespace pillarize::wire
