#pragma once

#include <span>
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
/// `spread` and `later` are as in parse().
Pieces parse_request(Parts message, v1::VoxelizeRequest& header, const Allocator& allocator,
                     const Spreader& spread = {}, std::function<void()>* later = nullptr);

/// Views the points as the request describes them. The clouds own their bytes, and have yet to pass
/// capacity(). Throws InvalidArgument, naming the cause.
std::vector<Frame> decode(const v1::VoxelizeRequest& header, const Pieces& points,
                          const ResolvedSpec& spec);

}  // namespace pillarize::wire
