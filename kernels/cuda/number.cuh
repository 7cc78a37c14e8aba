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
  // A thread takes 512 points in one step.
  const std::uint32_t steps = frame.slice().chunks << (launch.chunk_bits - 9);
  const uint4* const firsts = frame.firsts();
  auto* const counts = reinterpret_cast<uint4*>(frame.firsts_before());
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
  std::uint32_t seen = 0;
  do {
    seen = 0;
#pragma unroll 1
    for (std::uint32_t i = threadIdx.x; i - threadIdx.x < steps; i += blockDim.x) {
      std::uint32_t before[5] = {};
#pragma unroll
      for (std::uint32_t j = 0; j < 4; ++j) {
        const uint4 bits = i < steps ? __ldcg(firsts + 4 * i + j) : uint4{};
        before[j + 1] =
            before[j] + __popc(bits.x) + __popc(bits.y) + __popc(bits.z) + __popc(bits.w);
      }
      const Sums sums = block_scan(before[4]);
      const std::uint32_t start = seen + sums.before;
      if (i < steps) counts[i] = {start, start + before[1], start + before[2], start + before[3]};
      seen += sums.total;
      __syncthreads();
    }
  } while (seen != marks);
}

}  // namespace pillarize::cuda
