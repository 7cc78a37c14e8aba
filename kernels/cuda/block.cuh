#pragma once

#include "cuda/launch.hpp"
#include "cuda/warp.cuh"

namespace pillarize::cuda {

/// What the warps of a block share.
struct Shared {
  alignas(16) std::byte tables[Tables::inline_bytes];
  /// This block's part of each frame's counts.
  FrameCounts counts[most_frames];
  /// Groups in the cells whose first points this block holds.
  std::uint32_t groups;
  /// The block's pillars in each class, and then where its next one goes.
  std::uint32_t class_cursors[size_classes];
  /// Each warp's first points, and then the number of the earliest among all of the launch.
  std::uint32_t warp_firsts[most_warps];
  /// Where each block's share of the groups starts.
  std::uint32_t segments[most_blocks];
  /// For each frame: the pillars found before it and in it, and its first row.
  std::uint32_t found_before[most_frames], found[most_frames], first_rows[most_frames];
  /// Where each class starts, among pillars and among the turns that a warp can take.
  std::uint32_t class_starts[size_classes + 1], turn_starts[size_classes + 1];
  std::uint32_t rows_before;
};

/// A thread's view of the launch.
struct Context {
  const Launch& launch;
  Shared& shared;
  const std::byte* tables;
  /// The warp's tiles, and the marks of the first of them.
  std::uint32_t first_tile, end_tile;
  Marks* marks;

  __device__ __forceinline__ Context(const Launch& of, Shared& block, std::byte* space)
      : launch(of), shared(block) {
    tables = launch.tables.uploaded != nullptr ? launch.tables.uploaded : shared.tables;
    const std::uint32_t block_tile = blockIdx.x * launch.tiles_per_block;
    const std::uint32_t tiles = (launch.points + 31) / 32;
    const std::uint32_t offset = warp() * launch.tiles_per_block / warps();
    first_tile = block_tile + offset;
    end_tile = min(tiles, block_tile + (warp() + 1) * launch.tiles_per_block / warps());
    marks = launch.marks != nullptr ? launch.marks + first_tile
                                    : reinterpret_cast<Marks*>(space) + offset;
  }

  __device__ __forceinline__ const Source* sources() const {
    return reinterpret_cast<const Source*>(tables);
  }

  __device__ __forceinline__ Source source_of(std::uint32_t point) const {
    const Source* first = sources();
    for (std::uint32_t count = launch.tables.sources; count > 1;) {
      const std::uint32_t half = count / 2;
      if (first[half].first_point <= point) first += half;
      count -= half;
    }
    return *first;
  }

  __device__ __forceinline__ Reader reader(const Source& source) const {
    return {source, reinterpret_cast<const FieldSource*>(tables + launch.tables.fields_at),
            reinterpret_cast<const Matrix*>(tables + launch.tables.transforms_at)};
  }

  /// The frame of a point, which is `earlier` or a later one.
  __device__ __forceinline__ std::uint32_t frame_of(std::uint32_t point,
                                                    std::uint32_t earlier) const {
    while (point >= launch.frame_ends[earlier]) ++earlier;
    return earlier;
  }
};

}  // namespace pillarize::cuda
