#pragma once

#include <cstddef>
#include <cstdint>

// What the threads of a warp, a block or a grid do together.

namespace pillarize::cuda {

inline constexpr std::uint32_t all_lanes = ~0U;

__device__ __forceinline__ std::uint32_t lane() { return threadIdx.x % 32; }
__device__ __forceinline__ std::uint32_t warp() { return threadIdx.x / 32; }
__device__ __forceinline__ std::uint32_t lanes_below() { return (1U << lane()) - 1; }
__device__ __forceinline__ std::uint32_t lowest_bit(std::uint32_t bits) { return __ffs(bits) - 1; }
__device__ __forceinline__ std::uint32_t highest_bit(std::uint32_t bits) {
  return 31 - __clz(bits);
}

template <typename T = std::byte>
__device__ __forceinline__ T* dynamic_shared(std::uint32_t offset = 0) {
  extern __shared__ uint4 memory[];
  return reinterpret_cast<T*>(reinterpret_cast<std::byte*>(memory) + offset);
}

/// From Hopper on, a kernel may start while the one before it is still running, once that one
/// allows it. It must then wait for that kernel's end before it touches memory.
__device__ __forceinline__ void let_next_kernel_start() {
#if __CUDA_ARCH__ >= 900
  cudaTriggerProgrammaticLaunchCompletion();
#endif
}

__device__ __forceinline__ void wait_for_earlier_work() {
#if __CUDA_ARCH__ >= 900
  cudaGridDependencySynchronize();
#endif
}

/// The sum of `value` over this lane and those below it.
__device__ __forceinline__ std::uint32_t warp_scan(std::uint32_t value) {
#pragma unroll
  for (std::uint32_t step = 1; step < 32; step *= 2) {
    const std::uint32_t other = __shfl_up_sync(all_lanes, value, step);
    if (lane() >= step) value += other;
  }
  return value;
}

__device__ __forceinline__ std::uint32_t warp_sum(std::uint32_t value) {
#if __CUDA_ARCH__ >= 800
  return __reduce_add_sync(all_lanes, value);
#else
  return __shfl_sync(all_lanes, warp_scan(value), 31);
#endif
}

struct Sums {
  std::uint32_t before, total;
};

/// The sums of `value` over the threads before this one, and over the whole block. There must be a
/// barrier between one call and the next.
__device__ __forceinline__ Sums block_scan(std::uint32_t value) {
  __shared__ std::uint32_t warp_totals[32];
  const std::uint32_t so_far = warp_scan(value);
  if (lane() == 31) warp_totals[warp()] = so_far;
  __syncthreads();
  const std::uint32_t total = lane() < blockDim.x / 32 ? warp_totals[lane()] : 0;
  return {so_far - value + warp_sum(lane() < warp() ? total : 0), warp_sum(total)};
}

/// The threads of one row of the grid clear an even number of bytes, which start at an even
/// address.
__device__ __forceinline__ void clear(std::byte* start, std::size_t bytes) {
  const std::size_t thread = std::size_t{blockIdx.x} * blockDim.x + threadIdx.x;
  const std::size_t unaligned = -reinterpret_cast<std::uintptr_t>(start) % 16;
  const std::size_t head = unaligned < bytes ? unaligned : bytes;
  const std::size_t words = (bytes - head) / 16;
#pragma unroll 4
  for (std::size_t i = thread; i < words; i += std::size_t{gridDim.x} * blockDim.x) {
    reinterpret_cast<uint4*>(start + head)[i] = {};
  }
  if (2 * thread < bytes - 16 * words) {
    *reinterpret_cast<std::uint16_t*>(start + 2 * thread + (2 * thread < head ? 0 : 16 * words)) =
        0;
  }
}

}  // namespace pillarize::cuda
