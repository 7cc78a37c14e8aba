#pragma once

#include "cuda/block.cuh"

// Steps 1 to 3, which number the pillars and give each the list of its groups. Atomics decide only
// where things are stored. Every value in the result follows from the numbers of the points.

namespace pillarize::cuda {

inline constexpr std::uint64_t no_key = ~std::uint64_t{0};

/// The point's frame and cell as one key, or `no_key`.
__device__ __forceinline__ std::uint64_t key_of(const Context& context, std::uint32_t point) {
  if (point >= context.launch.points) return no_key;
  const Source source = context.source_of(point);
  const std::uint32_t index = point - source.first_point;
  if (index >= source.used_points()) return no_key;

  const Grid& grid = context.launch.grid;
  bool too_close = false;
  const Point xyz = context.reader(source).xyz(source.point(index), too_close);
  Cell cell{};
  const Fate fate = grid.locate(xyz, too_close, cell);
  if (fate == Fate::inside) return grid.key(cell) | std::uint64_t{source.frame} << grid.key_bits;
  FrameCounts& counts = context.shared.counts[source.frame];
  if (fate == Fate::non_finite) atomicAdd(&counts.non_finite, 1);
  if (fate == Fate::too_close) atomicAdd(&counts.too_close, 1);
  return no_key;
}

__device__ __forceinline__ std::uint32_t claim_slot(const Launch& launch, std::uint64_t key) {
  if (launch.keys == nullptr) return key;
  auto* keys = reinterpret_cast<unsigned long long*>(launch.keys);
  for (std::uint32_t slot = home_slot(key, launch.slots);;) {
    const std::uint64_t held = atomicCAS(keys + slot, 0, key + 1);
    if (held == 0 || held == key + 1) return slot;
    slot = slot + 1 == launch.slots ? 0 : slot + 1;
  }
}

__device__ __forceinline__ bool leads(std::uint32_t group_lanes) {
  return (group_lanes & -group_lanes) == 1U << lane();
}

/// Step 1: each group's lowest lane counts it in its cell, and bids to be the cell's first point.
__device__ __forceinline__ void count_groups(const Context& context) {
  const Launch& launch = context.launch;
  // The frame takes five bits, and no key may look like `no_key`.
  const bool narrow = launch.grid.key_bits + 5 < 32;
  Marks* marks = context.marks;
  for (std::uint32_t tile = context.first_tile; tile < context.end_tile; ++tile, ++marks) {
    const std::uint32_t point = tile * 32 + lane();
    const std::uint64_t key = key_of(context, point);
    std::uint32_t lanes = narrow ? __match_any_sync(all_lanes, static_cast<std::uint32_t>(key))
                                 : __match_any_sync(all_lanes, key);
    if (key == no_key) lanes = 0;
    marks->lanes[lane()] = lanes;
    if (!leads(lanes)) continue;

    const std::uint32_t slot = claim_slot(launch, key);
    Entry& entry = launch.entries[slot];
    atomicMax(&entry.not_first, ~point);
    const unsigned long long one_group = 1 | static_cast<std::uint64_t>(__popc(lanes)) << 32U;
    marks->slot[lane()] = slot;
    marks->place[lane()] = atomicAdd(reinterpret_cast<unsigned long long*>(&entry), one_group);
  }
}

/// The narrowest team with a lane for each of a pillar's groups and kept points.
__device__ __forceinline__ std::uint32_t size_class(const Launch& launch, const Entry& entry) {
  if (launch.format.rows == Rows::none) return launch.last_class;
  const std::uint32_t kept = min(entry.points, launch.format.max_points);
  const std::uint32_t lanes = min(max(kept, entry.groups), 32U);
  return min(__clz(lanes - 1) - 27, launch.last_class);
}

/// Step 2: first points are counted, and reserve a segment for their cell's groups.
/// Returns, to the thread of each class, the pillars that other blocks had put in it.
__device__ __forceinline__ std::uint32_t count_pillars(const Context& context) {
  const Launch& launch = context.launch;
  Shared& shared = context.shared;
  std::uint32_t firsts = 0;
  std::uint32_t frame = 0;
  const Marks* marks = context.marks;
  for (std::uint32_t tile = context.first_tile; tile < context.end_tile; ++tile, ++marks) {
    const std::uint32_t point = tile * 32 + lane();
    bool is_first = false;
    if (leads(marks->lanes[lane()])) {
      Entry* slot = launch.entries + marks->slot[lane()];
      const Entry entry = *slot;
      is_first = entry.not_first == ~point;
      if (is_first) {
        slot->segment = atomicAdd(&shared.groups, entry.groups);
        atomicAdd(&shared.class_cursors[size_class(launch, entry)], 1);
        frame = context.frame_of(point, frame);
        atomicAdd(&shared.counts[frame].found, 1);
      }
    }
    firsts += __popc(__ballot_sync(all_lanes, is_first));
  }
  if (lane() == 0) shared.warp_firsts[warp()] = firsts;
  __syncthreads();
  if (warp() != 0) return 0;

  Exchange& exchange = *launch.exchange;
  std::uint32_t class_offset = 0;
  if (lane() < size_classes && shared.class_cursors[lane()] != 0) {
    class_offset = atomicAdd(&exchange.class_sizes[lane()], shared.class_cursors[lane()]);
  }
  if (const std::uint32_t found = shared.counts[lane()].found; found != 0) {
    atomicAdd(&exchange.frames[lane()].found, found);
  }
  firsts = lane() < warps() ? shared.warp_firsts[lane()] : 0;
  const std::uint32_t before = sum_below(firsts);
  shared.warp_firsts[lane()] = before;
  if (lane() == 31)
    exchange.totals[blockIdx.x] = (before + firsts) | std::uint64_t{shared.groups} << 32U;
  return class_offset;
}

__device__ __forceinline__ void scan_blocks(const Context& context) {
  Shared& shared = context.shared;
  constexpr std::uint32_t each = most_blocks / 32;
  std::uint64_t totals[each];
  std::uint64_t sum = 0;
  for (std::uint32_t i = 0; i < each; ++i) {
    const std::uint32_t block = lane() * each + i;
    totals[i] = block < gridDim.x ? context.launch.exchange->totals[block] : 0;
    sum += totals[i];
  }
  sum = sum_below(sum);
  std::uint32_t firsts_before = 0;
  for (std::uint32_t i = 0; i < each; ++i) {
    shared.segments[lane() * each + i] = sum >> 32U;
    if (i == blockIdx.x % each) firsts_before = sum;
    sum += totals[i];
  }
  shared.warp_firsts[lane()] += __shfl_sync(all_lanes, firsts_before, blockIdx.x / each);
}

__device__ __forceinline__ void scan_frames(const Context& context) {
  const Format& format = context.launch.format;
  Shared& shared = context.shared;
  const std::uint32_t found = context.launch.exchange->frames[lane()].found;
  const std::uint32_t rows =
      format.fixed_shape ? format.max_pillars : min(found, format.max_pillars);
  shared.found[lane()] = found;
  shared.found_before[lane()] = sum_below(found);
  shared.first_rows[lane()] = shared.rows_before + sum_below(rows);
}

__device__ __forceinline__ void scan_classes(const Context& context, std::uint32_t class_offset) {
  Shared& shared = context.shared;
  const bool is_class = lane() < size_classes;
  const std::uint32_t size = is_class ? context.launch.exchange->class_sizes[lane()] : 0;
  const std::uint32_t start = sum_below(size);
  const std::uint32_t turns = sum_below(is_class ? (size + (1U << lane()) - 1) >> lane() : 0);
  if (is_class) shared.class_cursors[lane()] = start + class_offset;
  if (lane() <= size_classes) {
    shared.class_starts[lane()] = start;
    shared.turn_starts[lane()] = turns;
  }
}

/// Gives the pillar with this number among all of the launch its row, or -1, and queues it.
__device__ __forceinline__ std::int32_t open_pillar(const Context& context, std::uint32_t frame,
                                                    std::uint32_t number, const Entry& entry,
                                                    Pillar pillar) {
  const Launch& launch = context.launch;
  Shared& shared = context.shared;
  FrameCounts& counts = shared.counts[frame];
  const std::uint32_t rank = number - shared.found_before[frame];
  if (rank < launch.format.max_pillars) {
    const std::uint32_t kept = min(entry.points, launch.format.max_points);
    atomicAdd(&counts.kept, kept);
    if (kept != entry.points) atomicAdd(&counts.over_max_points, entry.points - kept);
    const std::uint32_t row = shared.first_rows[frame] + rank;
    if (row < launch.row_limit) pillar.row = row;
  } else {
    atomicAdd(&counts.over_max_pillars, entry.points);
  }
  launch.pillars[atomicAdd(&shared.class_cursors[size_class(launch, entry)], 1)] = pillar;
  return pillar.row;
}

__device__ __forceinline__ void publish_counts(const Context& context) {
  constexpr std::uint32_t words = sizeof(FrameCounts) / 4;
  const auto* ours = reinterpret_cast<const std::uint32_t*>(context.shared.counts);
  auto* everyones = reinterpret_cast<std::uint32_t*>(context.launch.exchange->frames);
  for (std::uint32_t i = threadIdx.x; i < context.launch.frames * words; i += blockDim.x) {
    const bool published = i % words == offsetof(FrameCounts, found) / 4;
    if (!published && ours[i] != 0) atomicAdd(everyones + i, ours[i]);
  }
}

/// The table entry of a lane that leads a group.
__device__ __forceinline__ Entry entry_of(const Context& context, std::uint32_t tile) {
  const Marks& marks = context.marks[tile - context.first_tile];
  const bool has_entry = tile < context.end_tile && leads(marks.lanes[lane()]);
  return has_entry ? context.launch.entries[marks.slot[lane()]] : Entry{};
}

/// Step 3: groups drop into their cell's segment, and first points queue their pillars.
__device__ __forceinline__ void list_groups(const Context& context, std::uint32_t class_offset) {
  const Launch& launch = context.launch;
  Shared& shared = context.shared;
  // Each load is issued a turn before its use, here ahead of the scans.
  Entry next = entry_of(context, context.first_tile);
  if (warp() == 0) scan_classes(context, class_offset);
  if (warp() == warps() / 2) scan_blocks(context);
  if (warp() == warps() - 1) scan_frames(context);
  __syncthreads();

  std::uint32_t number = shared.warp_firsts[warp()];
  std::uint32_t frame = 0;
  Marks* marks = context.marks;
  for (std::uint32_t tile = context.first_tile; tile < context.end_tile; ++tile, ++marks) {
    const Entry entry = next;
    next = entry_of(context, tile + 1);
    const std::uint32_t point = tile * 32 + lane();
    const std::uint32_t lanes = marks->lanes[lane()];
    const std::uint32_t first = ~entry.not_first;
    const std::uint32_t firsts = __ballot_sync(all_lanes, first == point);
    std::int32_t row = -1;
    if (leads(lanes)) {
      const std::uint32_t segment =
          shared.segments[first / 32 / launch.tiles_per_block] + entry.segment;
      if (launch.format.rows != Rows::none) {
        launch.groups[segment + marks->place[lane()]] = {tile, lanes};
      }
      if (first == point) {
        frame = context.frame_of(point, frame);
        row = open_pillar(context, frame, number + __popc(firsts & lanes_below()), entry,
                          {-1, marks->slot[lane()], segment, entry.groups});
      }
    }
    number += __popc(firsts);
    if (launch.format.point_map) {
      marks->place[lane()] = __shfl_sync(all_lanes, first, __ffs(lanes) - 1);
      if (point < launch.points) launch.point_to_pillar[point] = row;
    }
  }
  __syncthreads();
  publish_counts(context);
}

/// After step 3 only first points have their rows in the map. The others copy them.
__device__ __forceinline__ void complete_point_map(const Context& context) {
  std::int32_t* map = context.launch.point_to_pillar;
  const Marks* marks = context.marks;
  for (std::uint32_t tile = context.first_tile; tile < context.end_tile; ++tile, ++marks) {
    const std::uint32_t point = tile * 32 + lane();
    const std::uint32_t first = marks->place[lane()];
    if (marks->lanes[lane()] != 0 && first != point) map[point] = map[first];
  }
}

}  // namespace pillarize::cuda
