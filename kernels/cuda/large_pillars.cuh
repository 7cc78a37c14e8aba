#pragma once

#include "cuda/points.cuh"

// Large pillars are cut into pieces, which all need their means. The contract fixes the order of a
// sum, so one warp must make it, but the whole GPU brings it the values.

namespace pillarize::cuda {

/// A warp of a bucket's block cuts up those of its lanes' pillars that are large.
inline __device__ __noinline__ void list_pieces(const Launch& launch, std::uint32_t index,
                                                std::uint32_t start, std::uint32_t count) {
  const FrameView frame{launch};
  const bool is_large = count > piece_points;
  const std::uint32_t at = is_large ? atomicAdd(&frame.state().pieces, pieces_of(count)) : 0;
  if (is_large) large_pillar(launch, start) = {};
#pragma unroll 1
  for (std::uint32_t left = __ballot_sync(all_lanes, is_large); left != 0; left &= left - 1) {
    const auto theirs = [&](std::uint32_t value) {
      return __shfl_sync(all_lanes, value, lowest_bit(left));
    };
    Piece piece{blockIdx.x, theirs(index), theirs(start), theirs(count), lane() * piece_points};
    Piece* const pieces = frame.pieces() + theirs(at);
#pragma unroll 1
    for (; piece.first < piece.count; piece.first += 32 * piece_points)
      pieces[piece.first / piece_points] = piece;
  }
}

/// The sum of `count` values in order. The whole warp calls it, and loads ahead of the additions.
__device__ __forceinline__ float sum_in_order(const float* values, std::uint32_t count) {
  __shared__ float4 staged[piece_points / 32][32];
  const auto load = [&](std::uint32_t first) {
    const auto one = [&](std::uint32_t i) { return i < count ? __ldcg(values + i) : 0; };
    first += 4 * lane();
    return float4{one(first), one(first + 1), one(first + 2), one(first + 3)};
  };
  float sum = 0;
  float4 next = load(0);
#pragma unroll 1
  for (std::uint32_t first = 0; first < count; first += 128) {
    staged[warp()][lane()] = next;
    next = load(first + 128);
    __syncwarp();
#pragma unroll
    for (const float4 four : staged[warp()]) sum = (((sum + four.x) + four.y) + four.z) + four.w;
    __syncwarp();
  }
  return sum;
}

/// A block copies the fields of a piece to `summands`. The one that completes a pillar sums them.
__device__ __forceinline__ void average_large_pillars(const Launch& launch) {
  const FrameView frame{launch};
  const std::uint32_t pieces = frame.state().pieces;
#pragma unroll 1
  for (std::uint32_t p = blockIdx.x; p < pieces; p += gridDim.x) {
    const Piece piece = frame.pieces()[p];
    LargePillar& large = large_pillar(launch, piece.start);
    const auto summands = [&](std::uint32_t field) {
      return launch.summands + std::size_t{field} * launch.points + piece.start;
    };
    const std::uint32_t i = piece.first + threadIdx.x;
    bool non_zero = false;
    if (i < piece.count && launch.averaged != 0) {
      const std::uint32_t point = launch.order[piece.start + i] % (1U << point_bits);
      read_fields(launch, point, launch.averaged, [&](std::uint32_t field, float value) {
        summands(field)[i] = value;
        non_zero |= value != 0;
      });
    }
    if (__any_sync(all_lanes, non_zero) && lane() == 0) atomicOr(&large.non_zero, 1);
    __threadfence();
    __syncthreads();
    const bool is_last =
        threadIdx.x == 0 && atomicAdd(&large.copied, 1) + 1 == pieces_of(piece.count);
    if (__syncthreads_count(is_last) == 0) continue;

    __threadfence();
    // Many sensors put all their missing returns at the origin, and those add up to +0.0.
    const std::uint32_t count = __ldcg(&large.non_zero) != 0 ? piece.count : 0;
#pragma unroll 1
    for (std::uint32_t field = warp(); field < launch.averaged; field += piece_points / 32) {
      const float sum = sum_in_order(summands(field), count);
      if (lane() == 0) large.values()[field] = mean_of(sum, piece.count);
    }
    // The encoder's maxima.
    for (std::uint32_t v = launch.averaged + threadIdx.x; v < launch.large_values;
         v += piece_points)
      large.values()[v] = 0;
  }
}

}  // namespace pillarize::cuda
