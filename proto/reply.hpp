#pragma once

#include <array>
#include <cstddef>

#include "pillarize/result.hpp"
#include "pillarize/v1/voxelizer.pb.h"
#include "pillarize/voxelizer.hpp"
#include "proto/pieces.hpp"

namespace pillarize::wire {

/// The bytes of each tensor, in the order of result_tensors.
using TensorPieces = std::array<Piece, result_tensors.size()>;

/// Describes the result in `header`, and returns views of its tensors. It reads none of them.
TensorPieces encode(const Result& result, v1::VoxelizeReply& header);

/// The whole message. It borrows the tensors.
Pieces serialize_reply(const v1::VoxelizeReply& header, const TensorPieces& tensors);

/// Fills `header`, then returns the tensors' bytes, copied into one block of `allocator`.
/// Throws ServiceError.
TensorPieces parse_reply(Parts message, v1::VoxelizeReply& header, const Allocator& allocator,
                         const Spreader& spread = {});

/// What a client knows of the answer to its request.
struct Expected {
  const ResolvedSpec* spec = nullptr;
  std::size_t frames = 0;
  Capacity capacity{};
  Outputs outputs{};
};

/// The dense result that a reply stands for: a view of `tensors`, which are on `device`, or a
/// compact reply restored into `allocator`'s memory. Types and sizes are checked first, and so are
/// counts and indices in host memory. Throws ServiceError.
Result decode(const v1::VoxelizeReply& header, const TensorPieces& tensors,
              const Expected& expected, const Allocator& allocator, Device device = {},
              const Spreader& spread = {});

}  // namespace pillarize::wire
