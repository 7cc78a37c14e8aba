#pragma once

#include "cuda/points.cuh"

// From the groups to rows, and every output but the values themselves.

namespace pillarize::cuda {

/// The rows of the launch's frames before this one. The whole warp calls it.
__device__ __forceinline__ std::uint32_t rows_before(const Launch& launch, std::uint32_t frame) {
  const Format& format = launch.format;
  if (format.fixed_shape || frame == 0) return frame * format.max_pillars;
  return warp_sum(lane() < frame ? min(launch.states[lane()].found, format.max_pillars) : 0);
}

__device__ __forceinline__ Progress progress_before(const Launch& launch) {
  return launch.before != nullptr ? *launch.before : Progress{};
}

/// The marks around a pillar's first point. Nothing waits for them until they are used.
struct Marks {
  uint4 bits;
  std::uint32_t before, point;

  __device__ __forceinline__ Marks(const FrameView& frame, std::uint32_t first_point)
      : bits(frame.firsts()[first_point / 128]),
        before(frame.firsts_before()[first_point / 128]),
        point(first_point) {}

  /// The pillar's number in its frame, which is max_pillars or more if it does not survive.
  __device__ __forceinline__ std::uint32_t number() const {
    const bool upper = point % 128 >= 64;
    const std::uint64_t low = std::uint64_t{bits.y} << 32U | bits.x;
    const std::uint64_t through = (upper ? std::uint64_t{bits.w} << 32U | bits.z : low)
                                  << (63 - point % 64);
    return through >> 63U == 0 ? ~0U : before + (upper ? __popcll(low) : 0) + __popcll(through) - 1;
  }
};

/// One warp calls this.
__device__ __forceinline__ void write_stats(const Launch& launch) {
  const FrameView frame{launch};
  const std::uint32_t found = frame.state().found;
  const std::uint32_t lost = __ldcg(&frame.state().lost);
  const std::uint32_t lost_kept = __ldcg(&frame.state().lost_kept);
  std::uint32_t points = 0, inside = 0, non_finite = 0, too_close = 0, kept = 0;
#pragma unroll 4
  for (std::uint32_t chunk = lane(); chunk < frame.slice().chunks; chunk += 32) {
    const std::uint32_t* totals = frame.offsets(chunk) + frame.buckets();
    inside += totals[0] >> 16U;
    non_finite += totals[1] & 0xFFFFU;
    too_close += totals[1] >> 16U;
  }
#pragma unroll 4
  for (std::uint32_t b = lane(); b < frame.buckets(); b += 32) kept += frame.bucket(b).kept;
#pragma unroll 1
  for (std::uint32_t s = lane(); s < frame.slice().sources; s += 32)
    points += frame.first_source(launch.tables)[s].used_points();
  points = warp_sum(points), inside = warp_sum(inside), kept = warp_sum(kept) - lost_kept;
  non_finite = warp_sum(non_finite), too_close = warp_sum(too_close);
  if (lane() != 0) return;
  launch.stats[frame.index] = {.points = points,
                               .kept = kept,
                               .non_finite = non_finite,
                               .too_close = too_close,
                               .out_of_range = points - inside - non_finite - too_close,
                               .over_max_pillars = lost,
                               .over_max_points = inside - lost - kept,
                               .pillars_found = found};
}

/// Past max_pillars, the stats must wait for every block's count of what was lost. Returns true to
/// one warp of the last.
__device__ __forceinline__ bool report_losses(const Launch& launch, std::uint32_t lost,
                                              std::uint32_t lost_kept) {
  FrameState& state = FrameView{launch}.state();
  __shared__ std::uint32_t in_block[2];
  if (threadIdx.x < 2) in_block[threadIdx.x] = 0;
  __syncthreads();
  lost = warp_sum(lost), lost_kept = warp_sum(lost_kept);
  if (lane() == 0) atomicAdd(in_block, lost), atomicAdd(in_block + 1, lost_kept);
  __syncthreads();
  bool is_last = false;
  if (threadIdx.x == 0) {
    atomicAdd(&state.lost, in_block[0]), atomicAdd(&state.lost_kept, in_block[1]);
    __threadfence();
    is_last = atomicAdd(&state.reported, 1) == gridDim.x - 1;
    __threadfence();
  }
  return __any_sync(all_lanes, is_last);
}

/// The frame's last blocks turn the first point of each point's pillar into its row.
__device__ __forceinline__ void complete_point_map(const Launch& launch, std::uint32_t first_row) {
  constexpr std::uint32_t batch = 4;
  const FrameView frame{launch};
  std::int32_t* const map = launch.point_to_pillar + frame.slice().first_point;
  const std::uint32_t points = frame.slice().points,
                      threads = (gridDim.x - launch.pillar_blocks) * blockDim.x;
#pragma unroll 1
  for (std::uint32_t i = (blockIdx.x - launch.pillar_blocks) * blockDim.x + threadIdx.x;
       i - lane() < points; i += batch * threads) {
    std::int32_t entries[batch];
    std::uint32_t numbers[batch];
#pragma unroll
    for (std::uint32_t j = 0; j < batch; ++j)
      entries[j] = i + j * threads < points ? map[i + j * threads] : -1;
#pragma unroll
    for (std::uint32_t j = 0; j < batch; ++j)
      numbers[j] = Marks(frame, entries[j] < 0 ? 0 : entries[j]).number();
#pragma unroll
    for (std::uint32_t j = 0; j < batch; ++j) {
      const std::uint32_t number =
          __shfl_sync(all_lanes, numbers[j], entries[j] < 0 ? same_as_lane(entries[j]) : lane());
      if (entries[j] != -1)
        map[i + j * threads] =
            number < launch.format.max_pillars ? static_cast<std::int32_t>(first_row + number) : -1;
    }
  }
}

/// The frame's blocks fill the rows of a fixed shape from `start` on.
__device__ __forceinline__ void fill_unused_rows(const Launch& launch, std::size_t start,
                                                 std::size_t end) {
#pragma unroll 1
  for (std::size_t row = start + blockIdx.x * blockDim.x + threadIdx.x; row < end;
       row += gridDim.x * blockDim.x) {
    reinterpret_cast<int4*>(launch.coords)[row] = {-1, -1, -1, -1};
    launch.num_points[row] = 0;
  }
  const Format& format = launch.format;
  const std::size_t row_bytes =
      launch.features != nullptr ? format.features * (format.half ? 2 : 4) : format.row_bytes;
  clear((launch.features != nullptr ? launch.features : launch.voxels) + start * row_bytes,
        (end - start) * row_bytes);
}

/// For packed rows: the kept points before each. A block adds up the counts before its own rows
/// for itself, so that none waits for another.
__device__ __forceinline__ void find_packed_starts(const Launch& launch) {
  const Progress before = progress_before(launch);
  const std::uint32_t rows =
      min(launch.after->rows, max(launch.row_limit, before.rows)) - before.rows;
  const std::int32_t* const counts = launch.num_points + before.rows;
  const std::uint32_t share = (rows + gridDim.x - 1) / gridDim.x;
  const std::uint32_t begin = min(rows, blockIdx.x * share), end = min(rows, begin + share);
  std::uint32_t part = 0;
#pragma unroll 8
  for (std::uint32_t row = threadIdx.x; row < begin; row += blockDim.x) part += counts[row];
  std::uint32_t kept = before.kept + block_scan(part).total;
  for (std::uint32_t row = begin + threadIdx.x; row - threadIdx.x < end; row += blockDim.x) {
    __syncthreads();
    const Sums sums = block_scan(row < end ? counts[row] : 0);
    if (row < end) launch.packed_starts[row] = kept + sums.before;
    kept += sums.total;
  }
  if (blockIdx.x == gridDim.x - 1 && threadIdx.x == 0) launch.after->kept = kept;
}

}  // namespace pillarize::cuda
