#pragma once

#include <cuda/atomic>

#include "cuda/launch.hpp"
#include "cuda/warp.cuh"

namespace pillarize::cuda {

/// Waits for all blocks at one of a launch's barriers. Once the block has gathered, its first warp
/// runs `last_words`, whose writes the others see too. That saves a second gathering, and arriving
/// does not wait for an answer: together, half a microsecond a launch beside grid_group::sync().
template <typename LastWords>
__device__ __forceinline__ void meet(const Launch& launch, std::uint32_t barrier,
                                     LastWords last_words) {
  __syncthreads();
  if (warp() == 0) {
    last_words();
    __syncwarp();
    if (lane() == 0) {
      auto& counters = launch.exchange->arrivals;
      const ::cuda::atomic_ref<std::uint32_t, ::cuda::thread_scope_device> arrivals(
          counters[barrier].blocks);
      arrivals.fetch_add(1, ::cuda::memory_order_release);
      while (arrivals.load(::cuda::memory_order_acquire) != gridDim.x) continue;
      // Every block has left the barrier before this one, in this launch or the last.
      if (blockIdx.x == 0) counters[(barrier + barriers - 1) % barriers].blocks = 0;
    }
  }
  __syncthreads();
}

}  // namespace pillarize::cuda
