#pragma once

#include <cuda_runtime_api.h>

#include <array>
#include <cstddef>
#include <cstdint>

#include "core/channels.hpp"
#include "core/plan.hpp"
#include "core/source.hpp"
#include "pillarize/limits.hpp"
#include "pillarize/result.hpp"

// What host and device agree on for one launch of the voxelizing kernel. A *tile* is 32 points in
// a row, one for each lane of a warp. A *group* is the points of one tile that share a cell.

namespace pillarize::cuda {

inline constexpr std::uint32_t most_frames = 32;
inline constexpr std::uint32_t most_blocks = 256;
inline constexpr std::uint32_t most_warps = 32;
inline constexpr std::uint32_t barriers = 3;
/// Pillars are emitted by teams of 32, 16, 8, 4, 2 or 1 lanes: size classes 0 to 5.
inline constexpr std::uint32_t size_classes = 6;

/// A slot of the cell table. It is all zero when empty, as every launch finds and leaves it.
struct alignas(16) Entry {
  std::uint32_t groups;
  std::uint32_t points;
  /// The complement of the cell's first point, which an atomic maximum finds.
  std::uint32_t not_first;
  /// Where its groups go, within the share of the block that holds that point.
  std::uint32_t segment;
};

struct alignas(8) Group {
  std::uint32_t tile;
  std::uint32_t lanes;
};

/// An occupied cell, waiting to be emitted.
struct alignas(16) Pillar {
  /// -1 if it gets none.
  std::int32_t row;
  std::uint32_t slot;
  std::uint32_t segment;
  /// 33 stands for any number past 32.
  std::uint32_t groups : 6;
  std::uint32_t kept : 26;
};

/// What each of a tile's points must remember from one step to the next.
struct Marks {
  std::uint32_t slot[32];
  /// The point's group, or 0 if it is outside the grid.
  std::uint32_t lanes[32];
  /// The group's place in its cell's segment. After step 3, the cell's first point.
  std::uint32_t place[32];
};

struct FrameCounts {
  std::uint32_t non_finite, too_close, kept, over_max_pillars, over_max_points;
};

/// What the blocks tell each other. It lies before the cell table, and starts as zeros.
struct alignas(256) Exchange {
  /// Each block's first points, and the groups in their cells.
  std::uint32_t firsts[most_blocks], groups[most_blocks];
  FrameCounts frames[most_frames];
  std::uint32_t class_sizes[size_classes];
  /// The rows of a batch's earlier launches.
  std::uint32_t rows_so_far;
  /// Each on a cache line of its own, since blocks keep reading it while they wait.
  struct alignas(128) {
    std::uint32_t blocks;
  } arrivals[barriers];
};

/// A warp's shared memory while it puts a pillar's points in order.
struct alignas(16) OrderSpace {
  static constexpr std::uint32_t window_tiles = 8192;

  std::uint32_t bitmap[window_tiles / 32];
  Group earliest[32];
  /// The groups before each word of the bitmap, where there are fewer than 32.
  std::uint8_t ranks[window_tiles / 32];
  Group heads[32];
};

/// How a warp's shared memory is divided while it emits, in bytes. It starts with the values to add
/// up, field by field, which are all of the planes if no registers hold those. They and the slots
/// take the place of an OrderSpace.
struct EmitSpace {
  /// Floats from one field's 32 values to the next's, so that fields start in different banks.
  static constexpr std::uint32_t pitch = 36;

  /// Finished slots, as they lie in a row.
  std::uint32_t slots;
  std::uint32_t means;
  std::uint32_t bytes;
};

/// Sources, then fields, then transforms. Few enough of them travel in the launch itself.
struct Tables {
  static constexpr std::uint32_t inline_bytes = 2048;

  const std::byte* uploaded;
  std::uint32_t sources;
  std::uint32_t fields_at, transforms_at, bytes;
};

/// Each frame has blocks of its own, and its points are numbered from the first of their tiles.
struct FrameSlice {
  std::uint32_t first_block;
  std::uint32_t first_source;
  std::uint32_t points;
  /// Where its part of the point map starts.
  std::uint32_t map_offset;
};

/// Frames are numbered from the start of the launch, and rows from that of the batch.
struct Launch {
  Grid grid;
  Format format;
  Tables tables;

  std::uint32_t frames;
  std::uint32_t first_frame;
  std::uint32_t tiles_per_block;
  /// Each warp's tiles, and how many warps take one more.
  std::uint32_t tiles_per_warp, spare_tiles;
  /// 2^44 / tiles_per_block, rounded up, which turns a tile into its block without a division.
  std::uint64_t blocks_per_tile;
  /// Rows from this one on are counted, but not written.
  std::uint32_t row_limit;
  /// The class of the narrowest team, which still has to write a whole row quickly.
  std::uint32_t last_class;
  EmitSpace emit_space;

  Entry* entries;
  /// Each slot's key plus one, or null if the table is dense and a key is its own slot.
  std::uint64_t* keys;
  std::uint32_t slots;
  Group* groups;
  Pillar* pillars;
  /// Null if they fit in shared memory.
  Marks* marks;
  Exchange* exchange;

  std::byte* voxels;
  std::int32_t* coords;
  std::int32_t* num_points;
  std::int32_t* num_pillars;
  std::int32_t* point_to_pillar;
  Stats* stats;

  /// One for each frame, and one for the end.
  FrameSlice slices[most_frames + 1];
  std::uint8_t frame_of_block[most_blocks];
  std::uint8_t planes[limits::channels];
  alignas(16) std::byte inline_tables[Tables::inline_bytes];
};

/// The field counts that have a kernel of their own, which keeps a point's planes in registers.
/// It needs channels that are the first planes in order. Kernel 0 takes any format.
inline constexpr std::array<std::uint32_t, 3> kernel_fields{0, 4, 5};

/// The kernel for one of `kernel_fields`. It takes a Launch, and must be launched cooperatively.
const void* voxelize_kernel(std::uint32_t fields);

/// Copies host bytes to the device as kernel arguments, which a CUDA graph records by value.
void upload(const std::byte* bytes, std::size_t count, std::byte* to, cudaStream_t stream);

/// Copies the kept points of raw float32 rows to `points`, one pillar after another.
void pack(const Format& format, const std::byte* voxels, const std::int32_t* num_points,
          std::uint32_t rows, std::byte* points, cudaStream_t stream);

}  // namespace pillarize::cuda
