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

/// Keeps the cheapest of an overfull pillar's `total` candidates, in order, from `next` on. The
/// threads of a warp call it, or with `whole_block` those of the block.
template <bool whole_block>
__device__ __forceinline__ void keep_cheapest(const Launch& launch, const std::uint32_t* candidates,
                                              std::uint32_t total, std::uint32_t* next) {
  const std::uint32_t wanted = launch.format.max_points, seed = launch.format.seed;
  const std::uint32_t thread = whole_block ? threadIdx.x : lane(),
                      threads = whole_block ? blockDim.x : 32;
  const auto scan = [](std::uint32_t value) {
    if (!whole_block) return Sums{warp_scan(value) - value, warp_sum(value)};
    __syncthreads();
    return block_scan(value);
  };
  const auto is_within = [&, skips = launch.has_live_points](std::uint32_t i, std::uint32_t limit) {
    const std::uint32_t point = candidates[i] % (1U << point_bits);
    return point_cost(skips ? live_number(FrameView{launch}, point) : point, seed) <= limit;
  };

  // No two costs are the same, so some limit lets exactly `wanted` through. They are spread evenly,
  // so it is seldom more than twice the first guess.
  std::uint32_t low = 0, high = ~0U, limit = ~0U / total * wanted;
  for (;; limit = low + min((high - low) / 2, limit)) {
    std::uint32_t count = 0;
#pragma unroll 4
    for (std::uint32_t i = thread; i < total; i += threads) count += is_within(i, limit);
    count = scan(count).total;
    if (count == wanted) break;
    if (count < wanted) {
      low = limit + 1;
    } else {
      high = limit - 1;
    }
  }
  for (std::uint32_t i = thread; i - thread < total; i += threads) {
    const bool is_kept = i < total && is_within(i, limit);
    const Sums kept = scan(is_kept);
    if (is_kept) next[kept.before] = candidates[i];
    next += kept.total;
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
      const std::uint32_t* const candidates =
          launch.order + launch.points + bucket.base + theirs(aside);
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
inline __device__ __noinline__ void choose_pillars(const Launch& launch, std::uint32_t found) {
  constexpr std::uint32_t digit_bits = 9, digits = 1U << digit_bits;
  static_assert(digits <= shared_slots);
  __shared__ std::uint32_t listed, chosen_digit, still_wanted, in_digit;
  const FrameView frame{launch};
  if (threadIdx.x == 0) {
    while (*static_cast<volatile std::uint32_t*>(&frame.state().listed) != frame.buckets()) {
    }
    __threadfence();
    listed = 0;
    still_wanted = launch.format.max_pillars;
  }
  __syncthreads();

  // Each pillar's cost and first point, as one number. The frame's runs are not needed any more.
  auto* const ranks = reinterpret_cast<std::uint32_t*>(
      launch.runs + frame.slice().first_point * std::size_t{launch.run_bytes});
  for (std::uint32_t b = warp(); b < frame.buckets(); b += blockDim.x / 32) {
    const Bucket bucket = frame.bucket(b);
    const std::uint32_t at =
        __shfl_sync(all_lanes, lane() == 0 ? atomicAdd(&listed, bucket.pillars) : 0, 0);
#pragma unroll 4
    for (std::uint32_t p = lane(); p < bucket.pillars; p += 32) {
      const Pillar pillar = launch.pillars[bucket.base + p];
      ranks[at + p] =
          pillar_cost(launch.format.keep_pillars, launch.grid, launch.grid.cell(pillar.key));
      ranks[found + at + p] = pillar.first_point;
    }
  }
  const auto for_each_rank = [&](auto visit) {
    constexpr std::uint32_t batch = 8;
    for (std::uint32_t first = threadIdx.x; first < found; first += batch * blockDim.x) {
      std::uint64_t loaded[batch];
#pragma unroll
      for (std::uint32_t j = 0; j < batch; ++j) {
        const std::uint32_t i = min(first + j * blockDim.x, found - 1);
        loaded[j] = std::uint64_t{ranks[i]} << point_bits | ranks[found + i];
      }
#pragma unroll
      for (std::uint32_t j = 0; j < batch; ++j) {
        if (first + j * blockDim.x < found) visit(loaded[j]);
      }
    }
  };

  // The leading digits of the last survivor's rank, one at a time, until they tell it from the
  // rest.
  std::uint32_t* const histogram = dynamic_shared<std::uint32_t>();
  std::uint64_t prefix = 0;
  std::uint32_t shift = 7 * digit_bits;
  do {
    shift -= digit_bits;
    for (std::uint32_t d = threadIdx.x; d < digits; d += blockDim.x) histogram[d] = 0;
    __syncthreads();
    for_each_rank([&](std::uint64_t rank) {
      if (rank >> shift >> digit_bits == prefix) atomicAdd(histogram + (rank >> shift) % digits, 1);
    });
    __syncthreads();
    const std::uint32_t wanted = still_wanted, each = digits / blockDim.x;
    const std::uint32_t* const ours = histogram + each * threadIdx.x;
    std::uint32_t sum = 0;
    for (std::uint32_t d = 0; d < each; ++d) sum += ours[d];
    std::uint32_t before = block_scan(sum).before;
    for (std::uint32_t d = 0; d < each; before += ours[d++]) {
      if (before < wanted && wanted <= before + ours[d]) {
        chosen_digit = each * threadIdx.x + d, still_wanted = wanted - before, in_digit = ours[d];
      }
    }
    __syncthreads();
    prefix = prefix << digit_bits | chosen_digit;
  } while (still_wanted != in_digit);

  for_each_rank([&](std::uint64_t rank) {
    const std::uint32_t point = rank % (1U << point_bits);
    if (rank >> shift > prefix) atomicAnd(&frame.word_of_firsts(point), ~(1U << point % 32));
  });
  __syncthreads();
}

}  // namespace pillarize::cuda
