#pragma once

#include "cuda/launch.hpp"
#include "cuda/warp.cuh"

namespace pillarize::cuda {

/// What the warps of a block share.
struct Shared {
  /// What the block adds up, starting from zero.
  struct {
    FrameCounts counts;
    /// Groups in the cells whose first points the block holds.
    std::uint32_t groups;
    /// The block's pillars in each class, and then where its next one goes.
    std::uint32_t classes[size_classes];
  } sums;
  /// Each warp's first points.
  std::uint32_t warp_firsts[most_warps];
  /// For each block, the first points and the groups of all blocks before it.
  alignas(16) std::uint32_t firsts_before[most_blocks + 4], groups_before[most_blocks + 4];
  /// Each frame's occupied cells, and its first row.
  std::uint32_t found[most_frames], first_rows[most_frames];
  /// Where each class starts, among pillars and among the turns that a warp can take.
  std::uint32_t class_starts[size_classes + 1], turn_starts[size_classes + 1];
};

/// A warp's share of the points, in steps 1 to 3.
struct Share {
  const Launch& launch;
  Shared& shared;
  std::uint32_t frame;
  /// This lane's first point, and the end of the warp's last tile.
  std::uint32_t first_point, end_point;
  /// Those of the first tile, with the others after them.
  Marks* marks;

  __device__ __forceinline__ Share(const Launch& of, Shared& block, std::byte* space)
      : launch(of),
        shared(block),
        frame(launch.frames == 1 ? 0 : launch.frame_of_block[blockIdx.x]) {
    const std::uint32_t block_tile = blockIdx.x * launch.tiles_per_block;
    const std::uint32_t offset = warp() * launch.tiles_per_warp + min(warp(), launch.spare_tiles);
    const std::uint32_t end_tile =
        block_tile + offset + launch.tiles_per_warp + (warp() < launch.spare_tiles);
    first_point = (block_tile + offset) * 32 + lane();
    end_point = min(end_tile, (frame_start() + slice().points + 31) / 32) * 32;
    marks = launch.marks != nullptr ? launch.marks + block_tile + offset
                                    : reinterpret_cast<Marks*>(space) + offset;
  }

  __device__ __forceinline__ const FrameSlice& slice() const { return launch.slices[frame]; }

  /// The number of the frame's first point.
  __device__ __forceinline__ std::uint32_t frame_start() const {
    return slice().first_block * launch.tiles_per_block * 32;
  }

  /// The point's place in the point map, or null for a lane past the end of the frame.
  __device__ __forceinline__ std::int32_t* mapped(std::uint32_t point) const {
    const std::uint32_t index = point - frame_start();
    return index < slice().points ? launch.point_to_pillar + slice().map_offset + index : nullptr;
  }
};

}  // namespace pillarize::cuda
