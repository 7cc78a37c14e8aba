#pragma once

#include "cuda/large_pillars.cuh"
#include "cuda/match.cuh"
#include "cuda/overflow.cuh"
#include "cuda/split.cuh"

// The second kernel. A block takes the runs of one bucket, in input order. It ranks each within its
// cell, lists the cells as pillars, and puts the kept points in their places.

namespace pillarize::cuda {

/// The sums that the threads of a block build together.
struct BucketSums {
  /// Pillars << 32 | kept points, so that one atomic hands out both in the same order.
  unsigned long long allocated;
  std::uint32_t base, cells;
  /// The points of overfull cells, which KeepPoints::random must see all of.
  std::uint32_t candidates;
};

/// The shared memory of a block.
template <bool dense, std::uint32_t threads>
struct alignas(16) GroupSpace {
  /// The runs that are ranked at a time.
  static constexpr std::uint32_t round = dense && threads == 512 ? 3328 : 1280;
  static constexpr std::uint32_t staged_points = 4096;

  std::uint32_t counts[shared_slots], starts[shared_slots];
  /// Of the runs of one cell that a warp holds, the first has here its slot and all their points,
  /// which become its rank. Each run notes the first's lane, the points between them, and its
  /// chunk.
  std::uint32_t ranks[round + 96], notes[round];
  /// For each chunk in hand: the bucket's runs before it, and where its own lie.
  std::uint32_t runs_before[threads], runs_at[threads];
  union {
    struct {
      std::uint32_t occupied[shared_slots];
      /// For match().
      std::uint32_t masks[shared_slots];
    } ranking;
    std::uint32_t order[staged_points];
  };
  unsigned long long keys[dense ? 2 : shared_slots];
};

/// A bucket's cells. Until the pillars are listed, `starts` has the complement of each one's first
/// point. Then `counts` has that point, and `starts` is like an entry of `order` for its start.
struct CellTable {
  std::uint32_t* counts;
  std::uint32_t* starts;
  /// Each key plus one. A dense table needs none.
  unsigned long long* keys;
  std::uint32_t* occupied;
  std::uint32_t slots;

  /// The key's slot. Unless it is `entered` already, it takes one, or gets `slots` after `tries`.
  __device__ __forceinline__ std::uint32_t find(std::uint64_t key, std::uint32_t hash, bool entered,
                                                std::uint32_t tries = ~0U) const {
    std::uint32_t slot = __umulhi(hash, slots);
#pragma unroll 1
    for (std::uint32_t i = 0; tries == ~0U || i < tries;
         ++i, slot = slot + 1 == slots ? 0 : slot + 1) {
      const unsigned long long found = entered ? keys[slot] : atomicCAS(keys + slot, 0, key + 1);
      if (found == 0 || found == key + 1) return slot;
    }
    return slots;
  }
};

/// The warp writes each lane's run, in one line from `order[at]` on. Its lane 0 would have `value`.
inline __device__ __noinline__ void write_runs(std::uint32_t* order, std::uint32_t run,
                                               std::uint32_t at, std::uint32_t value) {
#pragma unroll 8
  for (std::uint32_t from = 0; from < 32; ++from) {
    const auto theirs = [&](std::uint32_t ours) { return __shfl_sync(all_lanes, ours, from); };
    const std::uint32_t lanes = theirs(run), to = theirs(at), first = theirs(value);
    if (lanes >> lane() & 1) order[to + __popc(lanes & lanes_below())] = first + lane();
  }
}

template <typename Key, std::uint32_t threads>
class BucketGrouper {
 public:
  static constexpr bool dense = sizeof(Key) == 4;
  using Space = GroupSpace<dense, threads>;

  __device__ __forceinline__ BucketGrouper(const Launch& launch, BucketSums& sums)
      : launch_(launch), frame_{launch}, space_(*dynamic_shared<Space>()), sums_(sums) {}

  __device__ __forceinline__ void run() {
    zero(space_.counts), zero(space_.starts), zero(space_.ranking.masks);
    if constexpr (!dense) zero(space_.keys);
    if (threadIdx.x == 0) sums_ = {};
    __syncthreads();
    wait_for_earlier_work();

#pragma unroll 1
    for (std::uint32_t first = (chunks() - 1) / threads * threads;; first -= threads) {
      take_chunks(first, true);
      runs_ += runs_in_hand_;
      if (first == 0) break;
    }
    base_ = frame_.slice().first_point + sums_.base;

    const CellTable in_shared{space_.counts, space_.starts, space_.keys, space_.ranking.occupied,
                              shared_slots};
    if (dense || runs_ <= shared_slots * 3 / 4 || takes_all_cells(in_shared))
      return group(in_shared);
    // Seeded hashing leaves a bucket a quarter of this many cells in the largest frame.
    const std::uint32_t slots = min(large_slots(runs_), 1U << (32 - count_bits));
    auto* keys = reinterpret_cast<unsigned long long*>(
        launch_.large_tables + std::size_t{large_slots(base_)} * large_slot_bytes);
#pragma unroll 1
    for (std::uint32_t i = threadIdx.x; i < slots; i += threads)
      reinterpret_cast<uint4*>(keys)[i] = {};
    __syncthreads();
    auto* counts = reinterpret_cast<std::uint32_t*>(keys + slots);
    group({counts, counts + slots, keys, launch_.order + base_ + (is_random() ? launch_.points : 0),
           slots});
  }

 private:
  /// In `counts`, beside a first point: the pillar's points go to the second half of `order`.
  static constexpr std::uint32_t set_aside = 1U << 31U;
  /// Enough for the points of 32 runs.
  static constexpr std::uint32_t count_bits = 11, count_mask = (1U << count_bits) - 1;

  struct HeldRun {
    /// 0 if there is none.
    std::uint32_t lanes;
    std::uint32_t tile_start;
    /// Its slot in a dense table, or else its key.
    Key cell;
  };

  template <typename T, std::size_t count>
  static __device__ __forceinline__ void zero(T (&array)[count]) {
#pragma unroll
    for (std::uint32_t i = 0; i < sizeof array / 16; i += threads)
      reinterpret_cast<uint4*>(array)[i + threadIdx.x] = {};
  }

  /// Enters every key, unless the table gets crowded. Many runs may be of few cells.
  __device__ __forceinline__ bool takes_all_cells(const CellTable& table) {
    bool is_crowded = false;
    for_each_round([&](std::uint32_t*, std::uint32_t count) {
#pragma unroll 1
      for (std::uint32_t i = threadIdx.x; i - lane() < count; i += threads) {
        if (__any_sync(all_lanes, is_crowded)) break;
        const Key key = fetch(i, find_chunk(i), i < count).cell;
        // Atomics on one address take turns.
        if ((__shfl_up_sync(all_lanes, key, 1) != key || lane() == 0) && i < count)
          is_crowded = table.find(key, hash(key), false, 24) == table.slots;
      }
    });
    return entered_ = __syncthreads_count(is_crowded) == 0;
  }

  __device__ __forceinline__ void group(const CellTable& table) {
    const bool one_round = chunks() <= threads && runs_ <= Space::round;
    for_each_round([&](std::uint32_t* spill, std::uint32_t count) {
#pragma unroll 1
      for (std::uint32_t i = threadIdx.x; i - lane() < count; i += threads)
        rank_in_warp(table, i, i < count);
      // rank_in_bucket() goes on to a multiple of 128.
      if (threadIdx.x < 96)
        space_.ranks[(count + 31) / 32 * 32 + threadIdx.x] = lane() << count_bits;
      __syncthreads();
      if (warp() == 0) {
        rank_in_bucket(table, count);
      } else if (one_round) {
        mark_first_points(table, 32);
      }
      __syncthreads();
      if (one_round) return;
#pragma unroll 1
      for (std::uint32_t i = threadIdx.x; i < count; i += threads) spill[i] = rank_of(i);
      __syncthreads();
    });
    if (!one_round || runs_ == 0) mark_first_points(table, 0);
    if (!one_round) __syncthreads();
    list_pillars(table);
    __syncthreads();
    for_each_round([&](const std::uint32_t* spill, std::uint32_t count) {
#pragma unroll 1
      for (std::uint32_t i = threadIdx.x; i - lane() < count; i += threads) {
        const std::uint32_t chunk = one_round ? space_.notes[i] >> 16U : find_chunk(i);
        const std::uint32_t rank = one_round ? rank_of(i) : i < count ? spill[i] : 0;
        const HeldRun run = fetch(i, chunk, i < count);
        place(table, run, slot_of(table, run, true), rank);
      }
    });
    __syncthreads();
    finish();
  }

  /// Calls `work` with a place for each round's ranks, and the number of its runs.
  template <typename Work>
  __device__ __forceinline__ void for_each_round(Work work) {
    std::uint32_t* spill = launch_.large_ranks + base_;
#pragma unroll 1
    for (std::uint32_t chunk = 0; chunk < chunks(); chunk += threads) {
      if (chunks() > threads && chunk != first_chunk_) take_chunks(chunk, false);
#pragma unroll 1
      for (first_run_ = 0; first_run_ < runs_in_hand_; first_run_ += Space::round) {
        work(spill + first_run_, min(runs_in_hand_ - first_run_, Space::round));
      }
      spill += runs_in_hand_;
    }
  }

  /// Notes where the bucket's runs lie in the chunks from this one on, a chunk for each thread.
  __device__ __forceinline__ void take_chunks(std::uint32_t first, bool adding_up) {
    const std::uint32_t chunk = first + threadIdx.x;
    std::uint32_t start = 0, end = 0;
    if (chunk < chunks())
      start = frame_.offsets(chunk)[bucket_], end = frame_.offsets(chunk)[bucket_ + 1];
    if (adding_up) {
      const std::uint32_t points = warp_sum(start >> 16U);
      if (lane() == 0 && points != 0) atomicAdd(&sums_.base, points);
    }
    const auto [before, total] = block_scan((end - start) & 0xFFFFU);
    space_.runs_before[threadIdx.x] = before;
    space_.runs_at[threadIdx.x] =
        frame_.slice().first_point + (chunk << launch_.chunk_bits) + (start & 0xFFFFU) - before;
    first_chunk_ = first;
    runs_in_hand_ = total;
    __syncthreads();
  }

  /// The chunk in hand that has run `i` of the round.
  __device__ __forceinline__ std::uint32_t find_chunk(std::uint32_t i) const {
    // In bytes, which makes a step three instructions.
    std::uint32_t at = offsetof(Space, runs_before);
#pragma unroll
    for (std::uint32_t step = 2 * threads; step >= 4; step /= 2) {
      if (dynamic_shared<std::uint32_t>(at)[step / 4] <= first_run_ + i) at += step;
    }
    return (at - offsetof(Space, runs_before)) / 4;
  }

  __device__ __forceinline__ HeldRun fetch(std::uint32_t i, std::uint32_t chunk,
                                           bool exists) const {
    Run<Key> run{};
    if (exists)
      run = reinterpret_cast<const Run<Key>*>(launch_.runs)[space_.runs_at[chunk] + first_run_ + i];
    Key key = 0;
    memcpy(&key, run.key, sizeof key);
    const std::uint32_t tile_start =
        ((first_chunk_ + chunk) << launch_.chunk_bits) + key % (1U << tile_bits) * 32;
    return {run.lanes, tile_start, key >> tile_bits};
  }

  __device__ __forceinline__ std::uint32_t hash(Key key) const {
    return hash_of(launch_, key) << launch_.bucket_bits;
  }

  __device__ __forceinline__ std::uint32_t slot_of(const CellTable& table, const HeldRun& run,
                                                   bool entered) const {
    return !dense && run.lanes != 0 ? table.find(run.cell, hash(run.cell), entered) : run.cell;
  }

  __device__ __forceinline__ void rank_in_warp(const CellTable& table, std::uint32_t i,
                                               bool exists) const {
    constexpr std::uint32_t words = shared_slots / (threads / 32);
    const std::uint32_t chunk = find_chunk(i);
    const HeldRun run = fetch(i, chunk, exists);
    const std::uint32_t slot = slot_of(table, run, entered_);
    const std::uint32_t peers =
        match(exists, slot,
              space_.ranking.masks[warp() * words + slot * 0x9E3779B1U / (~0U / words + 1)]);
    const std::uint32_t first = lowest_bit(peers);
    const std::uint32_t from_here = sum_from_here(peers, __popc(run.lanes));
    const std::uint32_t between = __shfl_sync(all_lanes, from_here, first) - from_here;
    // The others add nothing to a slot of their own, which is quicker than a branch.
    space_.ranks[i] = first == lane() ? slot << count_bits | from_here : lane() << count_bits;
    space_.notes[i] = chunk << 16U | (exists ? between << 5U | first : 0);
    if (first == lane() &&
        atomicMax(table.starts + slot, ~(run.tile_start + lowest_bit(run.lanes))) == 0) {
      table.occupied[atomicAdd(&sums_.cells, 1)] = slot;
    }
  }

  /// One warp adds the points to their cells' counts, which is the only step that needs an order.
  /// No addition waits for the one before.
  __device__ __forceinline__ void rank_in_bucket(const CellTable& table,
                                                 std::uint32_t count) const {
    const auto add = [&]<std::uint32_t tiles>(std::uint32_t* items) {
      std::uint32_t ranks[tiles];
#pragma unroll
      for (std::uint32_t j = 0; j < tiles; ++j) ranks[j] = items[32 * j];
#pragma unroll
      for (std::uint32_t& rank : ranks) {
        rank = atomicAdd(table.counts + (rank >> count_bits), rank & count_mask);
        __syncwarp();
      }
#pragma unroll
      for (std::uint32_t j = 0; j < tiles; ++j) items[32 * j] = ranks[j];
    };
    std::uint32_t first = 0;
#pragma unroll 1
    for (; first + 384 < count; first += 512)
      add.template operator()<16>(space_.ranks + first + lane());
#pragma unroll 1
    for (; first < count; first += 128) add.template operator()<4>(space_.ranks + first + lane());
  }

  /// The points of its cell before run `i` of the round.
  __device__ __forceinline__ std::uint32_t rank_of(std::uint32_t i) const {
    const std::uint32_t note = space_.notes[i];
    return space_.ranks[i - lane() + note % 32] + (note >> 5U & count_mask);
  }

  /// The threads from `first_thread` on do this.
  __device__ __forceinline__ void mark_first_points(const CellTable& table,
                                                    std::uint32_t first_thread) const {
    const std::uint32_t cells = sums_.cells;
#pragma unroll 1
    for (std::uint32_t i = threadIdx.x - first_thread; i < cells; i += threads - first_thread) {
      const std::uint32_t first = ~table.starts[table.occupied[i]];
      atomicOr(&frame_.word_of_firsts(first), 1U << first % 32);
    }
    if (threadIdx.x == threads - 1)
      atomicAdd(&frame_.state().counted, std::uint64_t{cells} << 32U | 1);
  }

  /// Gives each cell a pillar, and room for its points.
  __device__ __forceinline__ void list_pillars(const CellTable& table) const {
    const std::uint32_t cells = sums_.cells;
    const std::uint32_t max_points = launch_.format.max_points;
#pragma unroll 1
    for (std::uint32_t i = threadIdx.x; i - lane() < cells; i += threads) {
      const std::uint32_t slot = i < cells ? table.occupied[i] : 0;
      const std::uint32_t total = i < cells ? table.counts[slot] : 0;
      const std::uint32_t kept = min(total, max_points);
      const std::uint32_t through = warp_scan(kept);
      unsigned long long before = 0;
      if (lane() == 31)
        before =
            atomicAdd(&sums_.allocated, std::uint64_t{min(cells - (i - 31), 32U)} << 32U | through);
      before = __shfl_sync(all_lanes, before, 31);
      const std::uint32_t index = (before >> 32U) + lane();
      std::uint32_t start = static_cast<std::uint32_t>(before) + through - kept;
      if (launch_.has_pieces) list_pieces(launch_, index, base_ + start, kept);
      if (i >= cells) continue;
      launch_.pillars[base_ + index] = {
          dense ? dense_key(frame_, bucket_, slot) : table.keys[slot] - 1, ~table.starts[slot],
          start};
      if (total >= max_points) launch_.totals[base_ + index] = total;
      if (total > max_points && is_random()) {
        // Its points all go to the second half of `order`, and its own place notes where.
        const std::uint32_t aside = atomicAdd(&sums_.candidates, total);
        launch_.order[base_ + start] = aside;
        start = aside;
      }
      table.counts[slot] =
          ~table.starts[slot] | (total > max_points && is_random() ? set_aside : 0);
      table.starts[slot] = index << point_bits | start;
    }
  }

  __device__ __forceinline__ void place(const CellTable& table, HeldRun run, std::uint32_t slot,
                                        std::uint32_t rank) const {
    const std::uint32_t entry = table.starts[slot];
    std::uint32_t start = entry % (1U << point_bits);
    std::int32_t room = launch_.format.max_points - rank;
    const std::uint32_t first_point = table.counts[slot];
    if (first_point >= set_aside) start += launch_.points, room = 32;
    const std::uint32_t value = (entry & ~0U << point_bits) + run.tile_start;
    // Four at a time, since finding a bit takes long.
    const auto spread = [&](std::uint32_t* to, std::uint32_t lanes) {
#pragma unroll 1
      for (std::int32_t left = min(room, __popc(lanes)); left > 0; left -= 4, to += 4) {
#pragma unroll
        for (std::int32_t j = 0; j < 4; ++j, lanes &= lanes - 1) {
          if (j < left) to[j] = value + lowest_bit(lanes);
        }
      }
    };
    if (is_staged()) {
      spread(space_.order + start + rank, run.lanes);
    } else if (launch_.needs_order) {
      // Scattered stores are slow, so where runs are long, the warp writes them together.
      const std::uint32_t at = base_ + start + rank;
      const bool is_long = __popc(run.lanes) > 2 && __popc(run.lanes) <= room;
      const bool together = warp_sum(is_long ? __popc(run.lanes) : 0) > 192;
      const std::uint32_t long_run = together && is_long ? run.lanes : 0;
      spread(launch_.order + at, run.lanes & ~long_run);
      if (together) write_runs(launch_.order, long_run, at, value);
    }
    if (launch_.format.point_map && run.lanes != 0) {
      const std::uint32_t last = run.tile_start + highest_bit(run.lanes);
      launch_.point_to_pillar[frame_.slice().first_point + last] = first_point % set_aside;
    }
  }

  __device__ __forceinline__ void finish() const {
    const Bucket bucket{base_, sums_.cells, kept()};
    if (threadIdx.x == threads - 1) frame_.bucket(bucket_) = bucket;
    if (is_staged()) {
#pragma unroll 1
      for (std::uint32_t i = threadIdx.x; i < bucket.kept; i += threads)
        launch_.order[base_ + i] = space_.order[i];
    }
    if (sums_.candidates != 0) choose_points(launch_, bucket);
    if (launch_.format.keep_pillars == KeepPillars::first || threadIdx.x != threads - 1) return;
    __threadfence();
    atomicAdd(&frame_.state().listed, 1);
  }

  __device__ __forceinline__ std::uint32_t chunks() const { return frame_.slice().chunks; }
  __device__ __forceinline__ std::uint32_t kept() const {
    return static_cast<std::uint32_t>(sums_.allocated);
  }
  __device__ __forceinline__ bool is_random() const {
    return launch_.needs_order && launch_.format.keep_points == KeepPoints::random;
  }
  /// Whether `order` is put together in shared memory, to be written in whole lines.
  __device__ __forceinline__ bool is_staged() const {
    return both(kept() <= Space::staged_points, launch_.needs_order && sums_.candidates == 0);
  }

  const Launch& launch_;
  FrameView frame_;
  Space& space_;
  BucketSums& sums_;
  std::uint32_t bucket_ = blockIdx.x;
  /// Where the bucket's part of each array starts.
  std::uint32_t base_ = 0;
  std::uint32_t runs_ = 0;
  /// Whether the table has had every key before the ranking.
  bool entered_ = false;
  /// The chunks in hand, their runs, and the first of those in this round.
  std::uint32_t first_chunk_ = 0, runs_in_hand_ = 0, first_run_ = 0;
};

}  // namespace pillarize::cuda
