#pragma once

#include "core/overflow.hpp"
#include "cuda/points.cuh"

// The policies for too many points and too many pillars. They run only past a cap.

namespace pillarize::cuda {

/// The point's number among those of its frame that are in use.
__device__ __forceinline__ std::uint32_t live_number(const FrameView& frame, std::uint32_t point) {
  std::uint32_t number = point;
#pragma unroll 1
  for (const Source* source = frame.first_source(frame.launch.tables);
       source->first_point + source->points <= point; ++source) {
    number -= source->points - source->used_points();
  }
  return number;
}

/// Keeps the cheapest of an overfull pillar's `total` candidates, in order, from `kept` on. They
/// are set aside from `aside` on. A warp calls it, or with `whole_block` all those of the block.
template <bool whole_block>
__device__ __forceinline__ void keep_cheapest(const Launch& launch, std::uint32_t aside,
                                              std::uint32_t total, std::uint32_t* kept) {
  constexpr std::uint32_t batch = whole_block ? 4 : 1;
  const std::uint32_t wanted = launch.format.max_points, seed = launch.format.seed;
  const bool skips = launch.has_live_points;
  // Each warp has a stretch of them, and as much spare room where the bucket's ranks were.
  const std::uint32_t each = whole_block ? total / (blockDim.x / 32) + 1 : total;
  const std::uint32_t start = whole_block ? min(warp() * each, total) : 0;
  std::uint32_t* ours = launch.order + launch.points + aside + start;
  std::uint32_t* spare = launch.large_ranks + aside + start;
  std::uint32_t left = min(each, total - start);

  // No two costs are the same, so some limit lets exactly `wanted` through. They are spread evenly,
  // so the first guess is seldom too low, and leaves few candidates.
  std::uint32_t low = 0, high = ~0U, limit = ~0U / total * min(2 * wanted, (wanted + total) / 2);
  for (Sums within{}; within.total != wanted; limit = low + min((high - low) / 2, limit)) {
    std::uint32_t count = 0;
#pragma unroll 1
    for (std::uint32_t i = lane(); i - lane() < left; i += 32 * batch) {
      std::uint32_t entries[batch];
#pragma unroll
      for (std::uint32_t j = 0; j < batch; ++j) entries[j] = ours[min(i + 32 * j, left - 1)];
#pragma unroll
      for (std::uint32_t j = 0; j < batch; ++j) {
        std::uint32_t point = entries[j] % (1U << point_bits);
        if (skips) point = live_number(FrameView{launch}, point);
        const bool stays = both(i + 32 * j < left, point_cost(point, seed) <= limit);
        const std::uint32_t staying = __ballot_sync(all_lanes, stays);
        if (stays) spare[count + __popc(staying & lanes_below())] = entries[j];
        count += __popc(staying);
      }
    }
    whole_block ? __syncthreads() : __syncwarp();
    within = whole_block ? block_scan(lane() == 31 ? count : 0) : Sums{0, count};
    if (within.total < wanted) {
      low = limit + 1;
    } else if (within.total > wanted) {
      std::uint32_t* const sifted = spare;
      spare = ours, ours = sifted, left = count, high = limit - 1;
    } else {
      for (std::uint32_t i = lane(); i < count; i += 32) kept[within.before + i] = spare[i];
    }
  }
}

/// A warp takes each overfull pillar of the bucket, and the whole block each that has thousands.
inline __device__ __noinline__ void choose_points(const Launch& launch, Bucket bucket) {
  for (std::uint32_t first = 0; first < bucket.pillars; first += 32) {
    // Every warp looks at the same 32 pillars.
    const std::uint32_t p = min(first + lane(), bucket.pillars - 1), pillar = bucket.base + p;
    const std::uint32_t start = launch.pillars[pillar].start;
    const std::uint32_t end =
        p + 1 < bucket.pillars ? launch.pillars[pillar + 1].start : bucket.kept;
    const bool is_full = p == first + lane() && end - start == launch.format.max_points;
    const std::uint32_t total = is_full ? launch.totals[pillar] : 0;
    const bool is_overfull = total > launch.format.max_points;
    const std::uint32_t aside = is_overfull ? launch.order[bucket.base + start] : 0;
    __syncthreads();
    for (std::uint32_t left = __ballot_sync(all_lanes, is_overfull); left != 0; left &= left - 1) {
      const auto theirs = [&](std::uint32_t value) {
        return __shfl_sync(all_lanes, value, lowest_bit(left));
      };
      std::uint32_t* const kept = launch.order + bucket.base + theirs(start);
      const std::uint32_t candidates = bucket.base + theirs(aside);
      const std::uint32_t count = theirs(total);
      if (count > 1024) {
        keep_cheapest<true>(launch, candidates, count, kept);
      } else if (__popc(left) % (blockDim.x / 32) == warp()) {
        keep_cheapest<false>(launch, candidates, count, kept);
      }
    }
  }
}

/// One block leaves the marks of the frame's max_pillars cheapest pillars, and clears the others.
/// A pillar's *rank* is its cost and first point as one number. The last survivor's is found digit
/// by digit, and each digit settles the pillars that differ from it there.
inline __device__ __noinline__ void choose_pillars(const Launch& launch, std::uint32_t found) {
  constexpr std::uint32_t digits = shared_slots, batch = 4;
  __shared__ std::uint32_t chosen_digit, still_wanted, in_digit;
  const FrameView frame{launch};
  std::uint32_t* const histogram = dynamic_shared<std::uint32_t>();
  // For each bucket: the pillars before it, and where its own lie.
  std::uint32_t *const before = histogram + digits, *const at = before + blockDim.x;
  if (threadIdx.x == 0) {
    while (*static_cast<volatile std::uint32_t*>(&frame.state().listed) != frame.buckets()) {
    }
    __threadfence();
    still_wanted = launch.format.max_pillars;
  }
  for (std::uint32_t d = threadIdx.x; d < digits; d += blockDim.x) histogram[d] = 0;
  __syncthreads();
  const Bucket bucket = threadIdx.x < frame.buckets() ? frame.bucket(threadIdx.x) : Bucket{};
  before[threadIdx.x] = block_scan(bucket.pillars).before;
  at[threadIdx.x] = bucket.base - before[threadIdx.x];
  __syncthreads();

  // Each thread keeps the ranks of its unsettled pillars where the frame's runs were.
  auto* const ranks = reinterpret_cast<std::uint32_t*>(
      launch.runs + frame.slice().first_point * std::size_t{launch.run_bytes});
  const std::uint32_t point_width = highest_bit(frame.slice().points) + 1;
  // The costs of `front` differ only in the bits of the x index.
  const std::uint32_t cost_width =
      launch.format.keep_pillars == KeepPillars::front ? launch.grid.y_shift : 31;
  std::uint32_t end = found, shift = max(point_width + cost_width, slot_bits) - slot_bits;
  const auto sift = [&](auto load, auto is_unsettled) {
    std::uint32_t next = threadIdx.x;
#pragma unroll 1
    for (std::uint32_t first = threadIdx.x; first < end; first += batch * blockDim.x) {
      std::uint64_t loaded[batch];
#pragma unroll
      for (std::uint32_t j = 0; j < batch; ++j)
        loaded[j] = load(first + j * blockDim.x < end ? first + j * blockDim.x : first);
#pragma unroll
      for (std::uint32_t j = 0; j < batch; ++j) {
        if (first + j * blockDim.x >= end || !is_unsettled(loaded[j])) continue;
        atomicAdd(histogram + (loaded[j] >> shift) % digits, 1);
        ranks[next] = loaded[j] >> 32U, ranks[found + next] = loaded[j];
        next += blockDim.x;
      }
    }
    end = next;
    __syncthreads();
  };
  sift(
      [&](std::uint32_t i) {
        std::uint32_t b = 0;
#pragma unroll
        for (std::uint32_t step = 1U << (max_bucket_bits - 1); step > 0; step /= 2)
          b += before[b + step] <= i ? step : 0;
        const Pillar pillar = launch.pillars[at[b] + i];
        const std::uint64_t cost =
            pillar_cost(launch.format.keep_pillars, launch.grid, launch.grid.cell(pillar.key));
        return cost % (1U << cost_width) << point_width | pillar.first_point;
      },
      [](std::uint64_t) { return true; });

  for (bool is_last = false; !is_last;) {
    const std::uint32_t wanted = still_wanted, each = digits / blockDim.x;
    std::uint32_t* const ours = histogram + each * threadIdx.x;
    std::uint32_t sum = 0;
    for (std::uint32_t d = 0; d < each; ++d) sum += ours[d];
    std::uint32_t cheaper = block_scan(sum).before;
    for (std::uint32_t d = 0; d < each; cheaper += ours[d], ours[d++] = 0) {
      if (cheaper < wanted && wanted <= cheaper + ours[d]) {
        chosen_digit = each * threadIdx.x + d, still_wanted = wanted - cheaper, in_digit = ours[d];
      }
    }
    __syncthreads();
    is_last = still_wanted == in_digit;
    const std::uint32_t chosen = chosen_digit, chosen_shift = shift;
    shift = max(shift, slot_bits) - slot_bits;
    sift([&](std::uint32_t i) { return std::uint64_t{ranks[i]} << 32U | ranks[found + i]; },
         [&](std::uint64_t rank) {
           const std::uint32_t digit = (rank >> chosen_shift) % digits;
           const std::uint32_t point = rank & ((1U << point_width) - 1);
           if (digit > chosen) atomicAnd(&frame.word_of_firsts(point), ~(1U << point % 32));
           return digit == chosen && !is_last;
         });
  }
}

}  // namespace pillarize::cuda
