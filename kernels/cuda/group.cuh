#pragma once

#include "cuda/block.cuh"
#include "cuda/points.cuh"
#include "cuda/table.cuh"

// Steps 1 to 3, which number the pillars and give each the list of its groups. Atomics decide only
// where things are stored. Every value in the result follows from the numbers of the points.
//
// A step lasts as long as its chain of trips to memory, so each loop asks for the next tile's data
// before it works on this one's.

namespace pillarize::cuda {

__device__ __forceinline__ bool leads(std::uint32_t group_lanes) {
  return (group_lanes & -group_lanes) == 1U << lane();
}

struct Sample {
  Coordinates coordinates;
  bool exists;
};

__device__ __forceinline__ Sample sample(const Share& share, std::uint32_t point) {
  if (point >= share.end_point) return {};
  const std::uint32_t first = share.slice().first_source;
  const std::uint32_t end = share.launch.slices[share.frame + 1].first_source;
  const PointRef at = find_point(share.launch, point, first, end - first);
  return at.exists ? Sample{read_xyz(share.launch, at), true} : Sample{};
}

/// The lanes whose points are in the same cell as this lane's, which is inside.
__device__ __forceinline__ std::uint32_t lanes_in_cell(const Grid& grid, std::uint32_t inside_lanes,
                                                       std::uint64_t key) {
  return grid.key_bits <= 32 ? __match_any_sync(inside_lanes, static_cast<std::uint32_t>(key))
                             : __match_any_sync(inside_lanes, key);
}

/// Step 1: each group's lowest lane counts it in its cell, and bids to be the cell's first point.
/// Returns the place of the last tile's group, unmarked, so that the barrier need not wait for it.
__device__ __forceinline__ std::uint32_t count_groups(const Share& share, FrameCounts& dropped) {
  const Launch& launch = share.launch;
  Sample next = sample(share, share.first_point);
  std::uint32_t place = 0;
  Marks* marks = share.marks;
#pragma unroll 1
  for (std::uint32_t point = share.first_point; point < share.end_point; point += 32, ++marks) {
    const auto [coordinates, exists] = next;
    next = sample(share, point + 32);
    const Point xyz = coordinates.xyz;
    Cell cell{};
    const Fate fate = launch.grid.locate(xyz, is_close(xyz.x, xyz.y, coordinates.min_range), cell);
    dropped.non_finite += fate == Fate::non_finite;
    dropped.too_close += fate == Fate::too_close;
    const bool inside = exists && fate == Fate::inside;
    const std::uint32_t inside_lanes = __ballot_sync(all_lanes, inside);
    const std::uint64_t key = launch.grid.key(cell);
    const std::uint32_t lanes = inside ? lanes_in_cell(launch.grid, inside_lanes, key) : 0;
    marks->lanes[lane()] = lanes;
    if (marks != share.marks) marks[-1].place[lane()] = place;
    if (!leads(lanes)) continue;

    const std::uint32_t slot =
        claim_slot(launch, key | std::uint64_t{share.frame} << launch.grid.key_bits);
    Entry& entry = launch.entries[slot];
    const unsigned long long one_group = 1 | static_cast<std::uint64_t>(__popc(lanes)) << 32U;
    place = atomicAdd(reinterpret_cast<unsigned long long*>(&entry), one_group);
    atomicMax(&entry.not_first, ~point);
    marks->slot[lane()] = slot;
  }
  return place;
}

/// What a lane needs of a tile in steps 2 and 3. Only a lane that leads a group has an entry.
struct Marked {
  std::uint32_t lanes, slot;
  Entry entry;

  __device__ __forceinline__ Marked(const Share& share, std::uint32_t point, const Marks* marks)
      : lanes(point < share.end_point ? marks->lanes[lane()] : 0), slot(0), entry() {
    if (!leads(lanes)) return;
    slot = marks->slot[lane()];
    entry = share.launch.entries[slot];
  }
};

/// The narrowest team with a lane for each of a pillar's groups and kept points.
__device__ __forceinline__ std::uint32_t size_class(const Launch& launch, const Entry& entry) {
  if (launch.format.rows == Rows::none) return launch.last_class;
  const std::uint32_t kept = min(entry.points, launch.format.max_points);
  const std::uint32_t lanes = min(max(kept, entry.groups), 32U);
  return min(__clz(lanes - 1) - 27, launch.last_class);
}

/// Step 2: first points are counted, and reserve a segment for their cell's groups.
__device__ __forceinline__ void count_pillars(const Share& share, std::uint32_t last_place) {
  const Launch& launch = share.launch;
  Shared& shared = share.shared;
  std::uint32_t firsts = 0;
  Marks* marks = share.marks;
  Marked next(share, share.first_point, marks);
#pragma unroll 1
  for (std::uint32_t point = share.first_point; point < share.end_point; point += 32) {
    const Marked now = next;
    next = Marked(share, point + 32, ++marks);
    if (now.entry.not_first != ~point) continue;
    launch.entries[now.slot].segment = atomicAdd(&shared.sums.groups, now.entry.groups);
    atomicAdd(&shared.sums.classes[size_class(launch, now.entry)], 1);
    ++firsts;
  }
  if (marks != share.marks) marks[-1].place[lane()] = last_place;
  firsts = warp_sum(firsts);
  if (lane() == 0) shared.warp_firsts[warp()] = firsts;
}

/// One warp tells all blocks what this one has counted. Returns, to the lane of each class, the
/// pillars that other blocks had put in it.
__device__ __forceinline__ std::uint32_t publish_pillars(const Launch& launch,
                                                         const Shared& shared) {
  Exchange& exchange = *launch.exchange;
  const std::uint32_t pillars = lane() < size_classes ? shared.sums.classes[lane()] : 0;
  const std::uint32_t class_offset =
      pillars != 0 ? atomicAdd(&exchange.class_sizes[lane()], pillars) : 0;
  const std::uint32_t firsts = warp_sum(pillars);
  if (lane() == 0) {
    exchange.firsts[blockIdx.x] = firsts;
    exchange.groups[blockIdx.x] = shared.sums.groups;
  }
  return class_offset;
}

/// One warp adds up, for each block and for the end, the totals of the blocks before it.
__device__ __forceinline__ void scan_blocks(const std::uint32_t* totals, std::uint32_t* before) {
  static_assert(most_blocks == 32 * 8);
  const uint4 a = reinterpret_cast<const uint4*>(totals)[2 * lane()];
  const uint4 b = reinterpret_cast<const uint4*>(totals)[2 * lane() + 1];
  const std::uint32_t ours[] = {a.x, a.y, a.z, a.w, b.x, b.y, b.z, b.w};
  std::uint32_t sum = sum_below(a.x + a.y + a.z + a.w + b.x + b.y + b.z + b.w);
#pragma unroll
  for (std::uint32_t i = 0; i < 8; ++i) {
    before[8 * lane() + i] = sum;
    sum += ours[i];
  }
  if (lane() == 31) before[most_blocks] = sum;
}

__device__ __forceinline__ void scan_frames(const Launch& launch, Shared& shared) {
  const std::uint32_t rows_before = launch.first_frame == 0 ? 0 : launch.exchange->rows_so_far;
  scan_blocks(launch.exchange->firsts, shared.firsts_before);
  __syncwarp();
  std::uint32_t found = 0;
  if (lane() < launch.frames) {
    found = shared.firsts_before[launch.slices[lane() + 1].first_block] -
            shared.firsts_before[launch.slices[lane()].first_block];
  }
  const Format& format = launch.format;
  const std::uint32_t rows =
      format.fixed_shape ? format.max_pillars : min(found, format.max_pillars);
  shared.found[lane()] = found;
  shared.first_rows[lane()] = rows_before + (launch.frames == 1 ? 0 : sum_below(rows));
}

__device__ __forceinline__ void scan_classes(const Launch& launch, Shared& shared,
                                             std::uint32_t class_offset) {
  const bool is_class = lane() < size_classes;
  const std::uint32_t size = is_class ? launch.exchange->class_sizes[lane()] : 0;
  const std::uint32_t start = sum_below<8>(size);
  const std::uint32_t turns = sum_below<8>(is_class ? (size + (1U << lane()) - 1) >> lane() : 0);
  if (is_class) shared.sums.classes[lane()] = start + class_offset;
  if (lane() <= size_classes) {
    shared.class_starts[lane()] = start;
    shared.turn_starts[lane()] = turns;
  }
}

/// Queues the pillar that has this rank in its frame, and returns its row, or -1.
__device__ __forceinline__ std::int32_t open_pillar(const Share& share, const Marked& first,
                                                    std::uint32_t segment, std::uint32_t rank,
                                                    FrameCounts& counts) {
  const Launch& launch = share.launch;
  const Entry& entry = first.entry;
  const std::uint32_t place = atomicAdd(&share.shared.sums.classes[size_class(launch, entry)], 1);
  const bool within_cap = rank < launch.format.max_pillars;
  const std::uint32_t kept = within_cap ? min(entry.points, launch.format.max_points) : 0;
  counts.kept += kept;
  counts.over_max_points += within_cap ? entry.points - kept : 0;
  counts.over_max_pillars += within_cap ? 0 : entry.points;

  const std::uint32_t row = share.shared.first_rows[share.frame] + rank;
  Pillar pillar{-1, first.slot, segment, 0, 0};
  if (within_cap && row < launch.row_limit) {
    pillar = {static_cast<std::int32_t>(row), first.slot, segment, min(entry.groups, 33U), kept};
    launch.num_points[row] = kept;
  }
  launch.pillars[place] = pillar;
  return pillar.row;
}

inline constexpr std::uint32_t count_words = sizeof(FrameCounts) / 4;

__device__ __forceinline__ void add_to_block(const Share& share, const FrameCounts& counts) {
  std::uint32_t word = 0;
#pragma unroll
  for (std::uint32_t i = 0; i < count_words; ++i) {
    const std::uint32_t sum = warp_sum(reinterpret_cast<const std::uint32_t*>(&counts)[i]);
    if (lane() == i) word = sum;
  }
  if (word != 0)
    atomicAdd(reinterpret_cast<std::uint32_t*>(&share.shared.sums.counts) + lane(), word);
}

/// One warp adds the block's counts to those of its frame.
__device__ __forceinline__ void publish_counts(const Share& share) {
  const auto* words = reinterpret_cast<const std::uint32_t*>(&share.shared.sums.counts);
  auto* sums = reinterpret_cast<std::uint32_t*>(&share.launch.exchange->frames[share.frame]);
  if (lane() < count_words && words[lane()] != 0) atomicAdd(sums + lane(), words[lane()]);
}

/// Step 3: groups drop into their cell's segment, and first points queue their pillars.
__device__ __forceinline__ void list_groups(const Share& share, std::uint32_t class_offset,
                                            FrameCounts counts) {
  const Launch& launch = share.launch;
  Shared& shared = share.shared;
  Marks* marks = share.marks;
  Marked next(share, share.first_point, marks);
  if (warp() == 0) scan_classes(launch, shared, class_offset);
  if (warp() == warps() / 2) scan_blocks(launch.exchange->groups, shared.groups_before);
  if (warp() == warps() - 1) scan_frames(launch, shared);
  const std::uint32_t in_earlier_warps = warp_sum(lane() < warp() ? shared.warp_firsts[lane()] : 0);
  __syncthreads();

  std::uint32_t rank = in_earlier_warps + shared.firsts_before[blockIdx.x] -
                       shared.firsts_before[share.slice().first_block];
#pragma unroll 1
  for (std::uint32_t point = share.first_point; point < share.end_point; point += 32, ++marks) {
    const Marked now = next;
    next = Marked(share, point + 32, marks + 1);
    const std::uint32_t first = ~now.entry.not_first;
    const std::uint32_t firsts = __ballot_sync(all_lanes, first == point);
    std::int32_t row = -1;
    if (leads(now.lanes)) {
      const std::uint32_t block = first / 32 * launch.blocks_per_tile >> 44U;
      const std::uint32_t segment = shared.groups_before[block] + now.entry.segment;
      launch.groups[segment + marks->place[lane()]] = {point / 32, now.lanes};
      if (first == point)
        row = open_pillar(share, now, segment, rank + __popc(firsts & lanes_below()), counts);
    }
    rank += __popc(firsts);
    if (launch.format.point_map) {
      marks->place[lane()] = __shfl_sync(all_lanes, first, __ffs(now.lanes) - 1);
      if (std::int32_t* mapped = share.mapped(point)) *mapped = row;
    }
  }
  if (launch.stats != nullptr) add_to_block(share, counts);
}

/// After step 3 only first points have their rows in the map. The others copy them.
__device__ __forceinline__ void complete_point_map(const Share& share) {
  const Marks* marks = share.marks;
#pragma unroll 1
  for (std::uint32_t point = share.first_point; point < share.end_point; point += 32, ++marks) {
    const std::uint32_t first = marks->place[lane()];
    if (marks->lanes[lane()] != 0 && first != point) *share.mapped(point) = *share.mapped(first);
  }
}

}  // namespace pillarize::cuda
