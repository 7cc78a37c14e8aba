#pragma once

#include "cuda/launch.hpp"

// The cell table, dense or hashed. A key has its frame above the bits of its cell.

namespace pillarize::cuda {

/// The busiest cells are neighbours, and atomics on one cache line take turns, so the dense table
/// scatters its cells by an odd factor, which this other one undoes.
inline constexpr std::uint32_t scatter_factor = 0x9E3779B1U;
inline constexpr std::uint32_t gather_factor = 0x0E8B2F51U;
static_assert(scatter_factor * gather_factor == 1);

__device__ __forceinline__ std::uint32_t permute(const Grid& grid, std::uint32_t key,
                                                 std::uint32_t factor) {
  const std::uint32_t cell_bits = (1U << grid.key_bits) - 1;
  return (key * factor & cell_bits) | (key & ~cell_bits);
}

__device__ __forceinline__ std::uint32_t claim_slot(const Launch& launch, std::uint64_t key) {
  if (launch.keys == nullptr) return permute(launch.grid, key, scatter_factor);
  auto* keys = reinterpret_cast<unsigned long long*>(launch.keys);
  for (std::uint32_t slot = launch.grid.home_slot(key, launch.slots);;) {
    const std::uint64_t held = atomicCAS(keys + slot, 0, key + 1);
    if (held == 0 || held == key + 1) return slot;
    slot = slot + 1 == launch.slots ? 0 : slot + 1;
  }
}

__device__ __forceinline__ std::uint64_t key_in(const Launch& launch, std::uint32_t slot) {
  return launch.keys == nullptr ? permute(launch.grid, slot, gather_factor) : launch.keys[slot] - 1;
}

__device__ __forceinline__ void empty_slot(const Launch& launch, std::uint32_t slot) {
  launch.entries[slot] = {};
  if (launch.keys != nullptr) launch.keys[slot] = 0;
}

}  // namespace pillarize::cuda
