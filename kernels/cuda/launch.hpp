#pragma once

#include <cuda_runtime_api.h>

#include <cstddef>
#include <cstdint>

#include "core/channels.hpp"
#include "core/plan.hpp"
#include "core/source.hpp"
#include "pillarize/limits.hpp"
#include "pillarize/result.hpp"

// What host and device agree on. docs/architecture.md explains the kernels.
//
// A *tile* is 32 points in a row, one for each lane of a warp, and a *chunk* is the tiles of one
// block. A *run* is points of one tile that share a cell. A *bucket* is a share of the cells.

namespace pillarize::cuda {

inline constexpr std::uint32_t max_frames = 32;

inline constexpr std::uint32_t split_warps = 16;
inline constexpr std::uint32_t max_bucket_bits = 8;
/// A bucket's table of cells in shared memory has this many slots.
inline constexpr std::uint32_t slot_bits = 11;
inline constexpr std::uint32_t shared_slots = 1U << slot_bits;

/// A run, as it goes to its bucket. `Key` has the tile's place in its chunk, and above that the
/// cell's slot (32 bits, for a dense table) or the cell's key (64 bits, for a hashed one).
template <typename Key>
struct alignas(sizeof(Key) == 4 ? 8 : 4) Run {
  std::uint32_t lanes;
  std::uint32_t key[sizeof(Key) / 4];
};

/// A run's tile takes this many bits.
inline constexpr std::uint32_t tile_bits = 6;

/// An entry of `order` is a point's number, and above that the low bits of its pillar's index.
inline constexpr std::uint32_t point_bits = 27;
static_assert(limits::points_per_frame <= 1U << point_bits);

/// An occupied cell. Its kept points are in `order` from `start` up to the next pillar's start.
struct alignas(16) Pillar {
  std::uint64_t key;
  std::uint32_t first_point;
  std::uint32_t start;
};

struct alignas(16) Bucket {
  /// The points of the frame's earlier buckets, and so where its part of each array starts.
  std::uint32_t base;
  std::uint32_t pillars;
  std::uint32_t kept;
};

/// A pillar that keeps more points than this is *large*, and other warps take it in *pieces*.
inline constexpr std::uint32_t piece_points = 128;

PILLARIZE_PORTABLE std::uint32_t pieces_of(std::uint32_t points) {
  return (points + piece_points - 1) / piece_points;
}

struct Piece {
  /// The pillar: its bucket, its index there, and its `count` points in `order` from `start` on.
  std::uint32_t bucket, index, start, count;
  /// The piece's first point among those.
  std::uint32_t first;
};

/// What the pieces of a large pillar tell each other.
struct LargePillar {
  /// The pieces that have copied their summands, and whether any of those is not zero.
  std::uint32_t copied, non_zero;
  /// The pieces that have been through a layer of the encoder, counted once for each layer.
  std::uint32_t encoded;

  /// Its means, and then each layer's maxima.
  PILLARIZE_PORTABLE float* values() { return reinterpret_cast<float*>(this + 1); }
};

/// What the blocks of one frame tell each other.
struct alignas(128) FrameState {
  /// Buckets that have counted their cells, and above those 32 bits the cells.
  unsigned long long counted;
  /// Buckets whose pillars can be read, if a policy needs them.
  std::uint32_t listed;
  /// Occupied cells.
  std::uint32_t found;
  std::uint32_t pieces;
  /// The points of pillars past max_pillars, those of them that max_points would have kept, and the
  /// blocks that have added theirs.
  std::uint32_t lost, lost_kept, reported;
};

/// What the earlier launches of a batch have written.
struct Progress {
  std::uint32_t rows, kept;
};

/// A frame that is one cloud whose first fields can be loaded as they are.
struct PlainPoints {
  const std::byte* data;
  const std::int32_t* live_points;
  std::uint32_t step;
  float min_range, time_lag;
  /// In the launch's tables, for the other fields.
  std::uint32_t first_field;
  /// 0 for any other frame.
  std::uint16_t fields;
  /// As in Source.
  bool wide, aligned;

  PILLARIZE_PORTABLE const std::byte* point(std::uint32_t index) const {
    return data + std::uint64_t{index} * step;
  }
};

/// Its first source, point and chunk are counted from the start of the launch.
struct FrameSlice {
  PlainPoints plain;
  std::uint32_t first_source, sources, first_point, points, first_chunk, chunks;
};

/// Sources, then fields, then transforms. Few enough of them travel with the first kernel.
struct alignas(16) Tables {
  std::byte bytes[2048];
};

/// How a warp that consumes pillars divides its shared memory, in bytes. It takes up to `pillars`
/// at a time, and their points in windows of `window`. The points' fields come first.
struct WarpSpace {
  std::uint32_t pillars, window;
  std::uint32_t owners, derived, slots;
  std::uint32_t bytes;
};

/// An encoder's layer on the device, with zeros for the outputs and inputs that it is padded by.
struct DeviceLayer {
  /// [1 + 2 inputs, 64] for each 64 outputs: the bias, the row's own inputs, and any pooled ones.
  const float* weights;
  std::uint32_t inputs, width;
  /// In the warp's shared memory: each row's outputs, each pillar's maximum, and each pillar's sums
  /// before the row's own inputs.
  std::uint32_t values, pooled, partial_sums;
  /// Where its maxima start among the values of a large pillar.
  std::uint32_t large_maxima;
};

struct DeviceEncoder {
  DeviceLayer layers[limits::encoder_layers];
  std::uint32_t count;
};

/// The weights that a lane can hold for one output.
inline constexpr std::uint32_t held_inputs = 32;
/// The last layer keeps only the unfinished sums of 64 outputs. This pitch is no layer's width.
inline constexpr std::uint32_t last_sums_pitch = 66;

/// Up to `max_frames` frames. Points are numbered within their frame, and rows within the batch.
struct Launch {
  Grid grid;
  Format format;

  std::uint32_t frames, first_frame, points;
  std::uint32_t chunk_bits, bucket_bits, buckets_each;
  /// Two to this power of warps share the pillars of a bucket.
  std::uint32_t share_bits, pillar_blocks;
  /// Rows from this one on are counted, but not written.
  std::uint32_t row_limit;
  bool tables_inline, has_live_points;
  /// Whether this consumer writes coords, counts, the point map and the stats.
  bool writes_indices;
  /// Whether it has more of that to write than each pillar's own.
  bool finishes;
  /// Whether any consumer reads the points.
  bool needs_order;
  /// Whether a pillar can be large, and there is more to write for it than indices.
  bool has_pieces;
  bool channels_last;
  std::uint32_t canvas_width, canvas_cells;
  /// Rows are written in words of this size.
  std::uint32_t word_bytes;
  WarpSpace space;

  std::byte* tables;
  std::uint32_t fields_at, transforms_at, table_bytes;

  /// Each chunk's runs, bucket after bucket.
  std::byte* runs;
  std::uint32_t run_bytes;
  /// For each chunk: where each bucket starts and the last ends, as runs | points << 16, and then
  /// non_finite | too_close << 16.
  std::uint32_t* offsets;
  /// The ranks of the runs of buckets that are too large for shared memory.
  std::uint32_t* large_ranks;
  /// The hashed tables that are too large for shared memory.
  std::byte* large_tables;
  FrameState* states;
  /// Null in the first launch.
  const Progress* before;
  Progress* after;

  // The groups.
  Bucket* buckets;
  Pillar* pillars;
  std::uint32_t* order;
  /// Beside `pillars`: how many points a full one has in all.
  std::uint32_t* totals;
  /// A bit for each point that is the first of a surviving pillar, and the set bits before each
  /// 128.
  uint4* firsts;
  std::uint32_t* firsts_before;
  /// For packed rows: each row's first, by its number within the launch.
  std::uint32_t* packed_starts;

  std::byte* voxels;
  std::int32_t* coords;
  std::int32_t* num_points;
  std::int32_t* num_pillars;
  std::int32_t* point_to_pillar;
  Stats* stats;
  std::byte* features;
  std::byte* canvas;

  FrameSlice slices[max_frames];
  std::uint8_t planes[limits::channels];

  // For large pillars.
  /// After the blocks of the buckets come this many for the pieces, once for each layer.
  std::uint32_t piece_blocks;
  /// The leading fields whose means are needed, and all the values of a large pillar.
  std::uint32_t averaged, large_values;
  Piece* pieces;
  /// A place for each `piece_points` entries of `order`.
  std::byte* large_pillars;
  /// For each averaged field, an array like `order` with the values of the large pillars.
  float* summands;
};

/// A large table has a little more than a slot for each run, of a key and two counts.
inline constexpr std::uint32_t large_slot_bytes = 16;
PILLARIZE_PORTABLE std::uint32_t large_slots(std::uint32_t runs) { return runs + runs / 6; }

/// A kernel, and the blocks that it is made for. Each takes a Launch first.
struct Kernel {
  const void* function;
  std::uint32_t threads;
  std::uint32_t shared_bytes;
};

/// It also takes Tables. A chunk has 1,024 points, or 2,048 if `large`.
Kernel split_kernel(bool dense, bool large, std::uint32_t buckets);
Kernel group_kernel(bool dense, bool large);
/// `known_fields` is 4 or 5 if a point has that many and its channels are its first planes, or 0.
/// `pieces` is whether a pillar can be large.
const void* emit_kernel(std::uint32_t known_fields, bool pieces);
const void* packed_starts_kernel();
const void* large_means_kernel();
const void* clear_canvas_kernel();
/// It also takes a DeviceEncoder, which is `deep` if a layer has more than 16 inputs.
const void* encode_kernel(std::uint32_t known_fields, bool deep, bool pieces);

inline constexpr std::uint32_t emit_warps = 4;

/// Copies host bytes to the device as kernel arguments, which a CUDA graph records by value.
void upload(const std::byte* bytes, std::size_t count, std::byte* to, cudaStream_t stream);

}  // namespace pillarize::cuda
