#pragma once

#include <cooperative_groups.h>
#include <cooperative_groups/reduce.h>

#include <cstddef>
#include <cstdint>

namespace pillarize::cuda {

inline constexpr std::uint32_t all_lanes = ~0U;

__device__ __forceinline__ std::uint32_t lane() { return threadIdx.x % 32; }
__device__ __forceinline__ std::uint32_t warp() { return threadIdx.x / 32; }
__device__ __forceinline__ std::uint32_t warps() { return blockDim.x / 32; }
__device__ __forceinline__ std::uint32_t lanes_below() { return (1U << lane()) - 1; }

/// The sum of `value` over the lanes below this one, for the first `lanes` lanes.
template <std::uint32_t lanes = 32>
__device__ __forceinline__ std::uint32_t sum_below(std::uint32_t value) {
  std::uint32_t sum = value;
  for (std::uint32_t step = 1; step < lanes; step *= 2) {
    const std::uint32_t other = __shfl_up_sync(all_lanes, sum, step);
    if (lane() >= step) sum += other;
  }
  return sum - value;
}

__device__ __forceinline__ auto whole_warp() {
  return cooperative_groups::tiled_partition<32>(cooperative_groups::this_thread_block());
}

__device__ __forceinline__ std::uint32_t warp_min(std::uint32_t value) {
  return reduce(whole_warp(), value, cooperative_groups::less<std::uint32_t>());
}

__device__ __forceinline__ std::uint32_t warp_sum(std::uint32_t value) {
  return reduce(whole_warp(), value, cooperative_groups::plus<std::uint32_t>());
}

/// The position of set bit number `n`, counting from 0.
__device__ __forceinline__ std::uint32_t nth_set_bit(std::uint32_t bits, std::uint32_t n) {
  std::uint32_t position = 0;
#pragma unroll
  for (std::uint32_t step = 16; step > 0; step /= 2) {
    if (__popc(bits << (32 - position - step)) <= n) position += step;
  }
  return position;
}

/// Calls `use` with a zero of the widest type, of 2 to 16 bytes, whose size divides `offsets`.
template <typename Use>
__device__ __forceinline__ void with_widest_word(std::uint32_t offsets, Use use) {
  if (offsets % 16 == 0) {
    use(uint4{});
  } else if (offsets % 8 == 0) {
    use(uint2{});
  } else if (offsets % 4 == 0) {
    use(std::uint32_t{});
  } else {
    use(std::uint16_t{});
  }
}

}  // namespace pillarize::cuda
