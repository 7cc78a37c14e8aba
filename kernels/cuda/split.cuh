#pragma once

#include <cstring>

#include "cuda/points.cuh"

// The first kernel. A block finds the runs of its chunk and sorts them by bucket, in tile order.

namespace pillarize::cuda {

/// Neighbouring cells go to different buckets, along both axes.
inline constexpr std::uint32_t bucket_stride = 37;

__device__ __forceinline__ std::uint32_t hash_of(const Launch& launch, std::uint64_t key) {
  return launch.grid.home_slot(key, ~0U);
}

/// The key of the cell that has this slot in a bucket's dense table.
__device__ __forceinline__ std::uint32_t dense_key(const FrameView& frame, std::uint32_t bucket,
                                                   std::uint32_t slot) {
  return slot << frame.launch.bucket_bits |
         ((bucket - slot * bucket_stride) & (frame.buckets() - 1));
}

/// Reads the lane's point of each of the warp's tiles. One that is not in use lies outside any
/// grid. The fourth value is the range within which the point is too close.
template <std::uint32_t tiles>
__device__ __forceinline__ void read_tiles(const FrameView& frame, const std::byte* tables,
                                           std::uint32_t first, float4 (&points)[tiles]) {
  const PlainPoints& plain = frame.slice().plain;
  std::uint32_t end = frame.slice().points;
#pragma unroll
  for (float4& point : points) point = {0, 0, 0, -1};
  if (plain.fields < 3) {
#pragma unroll
    for (std::uint32_t i = 0; i < tiles; ++i) {
      const std::uint32_t point = first + 32 * i;
      if (point >= end) continue;
      const Source& source = frame.source_of(tables, point);
      if (point - source.first_point >= source.used_points()) continue;
      points[i] =
          convert_xyz(frame.reader(tables, source), source.point(point - source.first_point));
    }
    return;
  }
  end = Source{.live_points = plain.live_points, .points = end}.used_points();
  if (plain.wide) {
#pragma unroll
    for (std::uint32_t i = 0; i < tiles; ++i) {
      if (first + 32 * i < end) points[i] = load_plain<float4>(plain, first + 32 * i);
    }
  } else {
#pragma unroll
    for (std::uint32_t i = 0; i < tiles; ++i) {
      const std::uint32_t point = first + 32 * i;
      if (point < end)
        points[i] = {load_plain<float>(plain, point, 0), load_plain<float>(plain, point, 1),
                     load_plain<float>(plain, point, 2)};
    }
  }
#pragma unroll
  for (std::uint32_t i = 0; i < tiles; ++i)
    points[i].w = first + 32 * i < end ? plain.min_range : -1;
}

/// What a warp has found of one bucket.
struct alignas(8) Tally {
  /// Of the tile in hand.
  std::uint32_t lanes;
  /// runs | points << 16.
  std::uint32_t count;
};

/// Returns the run that this lane stands for, or 0, and sets its place among the warp's runs of the
/// bucket. The lanes in the cell of the bucket's last lane are one run, and any other is its own.
/// The match instruction would take two cycles of the whole multiprocessor for each different cell.
/// `last` is set to that last lane.
template <typename Key>
__device__ __forceinline__ std::uint32_t find_run(bool inside, Key key, Tally& tally,
                                                  std::uint32_t& place, std::uint32_t& last) {
  if (inside) atomicOr(&tally.lanes, 1U << lane());
  __syncwarp();
  const auto [sharing, count] = tally;
  last = highest_bit(sharing);
  const bool alone = both(__shfl_sync(all_lanes, key, last) != key, inside);
  const std::uint32_t others = __ballot_sync(all_lanes, alone) & sharing;
  const std::uint32_t before = __popc(others & lanes_below());
  place = count + before;
  __syncwarp();
  if (last == lane()) tally = {0, place + 1 + (__popc(sharing) << 16U)};
  __syncwarp();
  return last == lane() ? sharing & ~others : alone ? 1U << lane() : 0;
}

/// Large chunks are put together in shared memory, to be written in whole lines.
template <typename Key, bool large>
__device__ __forceinline__ void split_chunk(const Launch& launch, const Tables& inline_tables) {
  constexpr std::uint32_t threads = 32 * split_warps, tiles = large ? 4 : 2,
                          chunk_points = threads * tiles;
  __shared__ std::uint32_t dropped_in_block;
  const FrameView frame{launch};
  const FrameSlice& slice = frame.slice();
  const std::uint32_t chunk = blockIdx.x;
  const std::uint32_t buckets = frame.buckets();
  auto* const staged = dynamic_shared<Run<Key>>();
  auto* const tallies = dynamic_shared<Tally>(large ? chunk_points * sizeof(Run<Key>) : 0);
  Tally* const ours = tallies + warp() * buckets;
#pragma unroll 1
  for (std::uint32_t b = 2 * lane(); b < buckets; b += 64) *reinterpret_cast<uint4*>(ours + b) = {};
  __syncwarp();
  if (threadIdx.x == 0) dropped_in_block = 0;
  // The later kernels read the tables from memory.
  const bool copies =
      chunk + frame.index == 0 && launch.tables_inline && 8 * threadIdx.x < launch.table_bytes;
  const uint2 table_word =
      copies ? reinterpret_cast<const uint2*>(inline_tables.bytes)[threadIdx.x] : uint2{};
  wait_for_earlier_work();
  let_next_kernel_start();
  if (chunk >= slice.chunks) return;

  const std::uint32_t first = chunk * chunk_points + warp() * tiles * 32 + lane();
  float4 points[tiles];
  read_tiles(frame, launch.tables_inline ? inline_tables.bytes : launch.tables, first, points);
  if (copies) reinterpret_cast<uint2*>(launch.tables)[threadIdx.x] = table_word;
  if (warp() == split_warps - 1) {
    // What the later kernels expect to find.
    if (lane() < chunk_points / 128) frame.firsts()[chunk * (chunk_points / 128) + lane()] = {};
    if (chunk == 0 && lane() == 0) frame.state() = {};
  }

  Key keys[tiles];
  bool inside[tiles];
  std::uint32_t dropped = 0;
#pragma unroll
  for (std::uint32_t i = 0; i < tiles; ++i) {
    const auto [x, y, z, min_range] = points[i];
    Cell cell{};
    const Fate fate = launch.grid.locate({x, y, z}, is_close(x, y, min_range), cell);
    dropped += fate == Fate::non_finite ? 1 : fate == Fate::too_close ? 1U << 16U : 0;
    inside[i] = both(fate == Fate::inside, min_range >= 0);
    keys[i] = launch.grid.key<Key>(cell);
  }
  std::uint32_t lanes[tiles], bucket_of[tiles], places[tiles];
#pragma unroll
  for (std::uint32_t i = 0; i < tiles; ++i) {
    if constexpr (sizeof(Key) == 4) {
      const Key slot = keys[i] >> launch.bucket_bits;
      bucket_of[i] = (keys[i] + slot * bucket_stride) & (buckets - 1);
      keys[i] = slot;
    } else {
      bucket_of[i] = __umulhi(hash_of(launch, keys[i]), buckets);
    }
    std::uint32_t last = 0;
    lanes[i] = find_run(inside[i], keys[i], ours[bucket_of[i]], places[i], last);
    if (launch.format.point_map && first + 32 * i < slice.points)
      launch.point_to_pillar[slice.first_point + first + 32 * i] =
          inside[i] ? same_as_lane(last) : -1;
  }
  __syncthreads();

  // A thread for each bucket turns the warps' counts into starts.
  if (dropped != 0) atomicAdd(&dropped_in_block, dropped);
  std::uint32_t before[split_warps + 1] = {};
  if (threadIdx.x < buckets) {
#pragma unroll
    for (std::uint32_t w = 0; w < split_warps; ++w)
      before[w + 1] = before[w] + tallies[w * buckets + threadIdx.x].count;
  }
  const auto [start, total] = block_scan(before[split_warps]);
  if (threadIdx.x < buckets + 2)
    frame.offsets(chunk)[threadIdx.x] = threadIdx.x <= buckets ? start : dropped_in_block;
  if (threadIdx.x < buckets) {
#pragma unroll
    for (std::uint32_t w = 0; w < split_warps; ++w)
      tallies[w * buckets + threadIdx.x].count = start + before[w];
  }
  __syncthreads();

  auto* const runs =
      reinterpret_cast<Run<Key>*>(launch.runs) + (slice.first_point + chunk * chunk_points);
#pragma unroll
  for (std::uint32_t i = 0; i < tiles; ++i) {
    const Key key = keys[i] << tile_bits | (warp() * tiles + i);
    Run<Key> run{lanes[i]};
    memcpy(run.key, &key, sizeof key);
    const std::uint32_t place = (ours[bucket_of[i]].count + places[i]) & 0xFFFFU;
    if (lanes[i] != 0) (large ? staged : runs)[place] = run;
  }
  if constexpr (large) {
    __syncthreads();
#pragma unroll
    for (std::uint32_t i = 0; i < tiles; ++i) {
      const std::uint32_t place = i * threads + threadIdx.x;
      if (place < (total & 0xFFFFU)) runs[place] = staged[place];
    }
  }
}

}  // namespace pillarize::cuda
