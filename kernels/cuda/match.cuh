#pragma once

#include "core/grid.hpp"
#include "cuda/warp.cuh"

// The lanes of a warp that hold the same cell: its *peers*.

namespace pillarize::cuda {

/// The lanes that have this one's slot, or 0 unless `valid`. `mask` is a word of zeros in the
/// warp's own shared memory, which the slot decides. Only slots that collide there cost a match
/// instruction.
__device__ __forceinline__ std::uint32_t match(bool valid, std::uint32_t slot,
                                               std::uint32_t& mask) {
  if (valid) atomicOr(&mask, 1U << lane());
  __syncwarp();
  const std::uint32_t sharing = valid ? mask : 0;
  const std::uint32_t last = highest_bit(sharing);
  const bool collided = both(__shfl_sync(all_lanes, slot, last) != slot, valid);
  const std::uint32_t others = __ballot_sync(all_lanes, collided);
  const std::uint32_t matched = __match_any_sync(all_lanes, collided ? slot : ~0U);
  __syncwarp();
  if (last == lane()) mask = 0;
  __syncwarp();
  return collided ? matched : sharing & ~others;
}

/// The sum of `value` over this lane and those of its peers that are above it.
__device__ __forceinline__ std::uint32_t sum_from_here(std::uint32_t peers, std::uint32_t value) {
  // Each lane adds the sum of its next peer, and then looks twice as far. The lane is in the top
  // byte.
  constexpr std::uint32_t none = 0xFFU << 24U;
  std::uint32_t both_parts = lowest_bit(peers & (~1U << lane())) << 24U | value;
#pragma unroll 1
  while (__any_sync(all_lanes, both_parts < none)) {
    const std::uint32_t theirs = __shfl_sync(all_lanes, both_parts, both_parts >> 24U);
    if (both_parts < none) both_parts = theirs + (both_parts & ~none);
  }
  return both_parts & ~none;
}

}  // namespace pillarize::cuda
