#pragma once

#include "cuda/overflow.cuh"

// A pillar's number is the count of first points before its own.

namespace pillarize::cuda {

/// One more block of the second kernel counts the marks of first points, while the buckets' blocks
/// place theirs. It comes after them in the grid, so they have all started by the time that it
/// waits for them.
__device__ __forceinline__ void number_pillars(const Launch& launch) {
  __shared__ std::uint32_t found;
  const FrameView frame{launch};
  wait_for_earlier_work();
  if (threadIdx.x == 0) {
    unsigned long long counted = 0;
    do {
      counted = *static_cast<volatile unsigned long long*>(&frame.state().counted);
    } while (static_cast<std::uint32_t>(counted) != frame.buckets());
    frame.state().found = found = counted >> 32U;
    launch.num_pillars[frame.index] = min(found, launch.format.max_pillars);
  }
  __syncthreads();
  std::uint32_t marks = found;
  if (marks > launch.format.max_pillars && launch.format.keep_pillars != KeepPillars::first) {
    choose_pillars(launch, marks);
    marks = launch.format.max_pillars;
  }

  // Marks may still be on their way, in which case the count falls short and is made again.
  constexpr std::uint32_t each = 6;
  const std::uint32_t words = frame.slice().chunks << (launch.chunk_bits - 7);
  std::uint32_t seen = 0;
  do {
    seen = 0;
#pragma unroll 1
    for (std::uint32_t first = each * threadIdx.x; first - each * threadIdx.x < words;
         first += each * blockDim.x) {
      std::uint32_t before[each + 1] = {};
#pragma unroll
      for (std::uint32_t i = 0; i < each; ++i) {
        const uint4 bits = first + i < words ? __ldcg(frame.firsts() + first + i) : uint4{};
        before[i + 1] =
            before[i] + __popc(bits.x) + __popc(bits.y) + __popc(bits.z) + __popc(bits.w);
      }
      const Sums sums = block_scan(before[each]);
#pragma unroll
      for (std::uint32_t i = 0; i < each; ++i) {
        if (first + i < words) frame.firsts_before()[first + i] = seen + sums.before + before[i];
      }
      seen += sums.total;
      __syncthreads();
    }
  } while (seen != marks);
}

}  // namespace pillarize::cuda
