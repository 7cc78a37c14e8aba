#include "cuda/barrier.cuh"
#include "cuda/emit.cuh"
#include "cuda/group.cuh"

// docs/architecture.md explains the four steps. The launch is cooperative, which guarantees that
// all blocks are resident, and so that they can wait for each other.

namespace pillarize::cuda {
namespace {

/// One warp calls this.
template <typename T>
__device__ __forceinline__ void clear(T& words) {
#pragma unroll 1
  for (std::uint32_t i = lane(); i < sizeof(T) / 4; i += 32) {
    reinterpret_cast<std::uint32_t*>(&words)[i] = 0;
  }
}

__device__ __noinline__ void write_frame_totals(const Launch& launch, const Shared& shared,
                                                std::uint32_t frame) {
  const std::uint32_t pillars = min(shared.found[frame], launch.format.max_pillars);
  launch.num_pillars[frame] = pillars;
  if (frame == launch.frames - 1) {
    const std::uint32_t rows = launch.format.fixed_shape ? launch.format.max_pillars : pillars;
    launch.exchange->rows_so_far = shared.first_rows[frame] + rows;
  }
  if (launch.stats == nullptr) return;

  const FrameCounts counts = launch.exchange->frames[frame];
  std::uint32_t points = 0;
#pragma unroll 1
  for (std::uint32_t i = launch.slices[frame].first_source;
       i < launch.slices[frame + 1].first_source; ++i) {
    points += reader_of(launch, i).source.used_points();
  }
  launch.stats[frame] = {.points = points,
                         .kept = counts.kept,
                         .non_finite = counts.non_finite,
                         .too_close = counts.too_close,
                         .out_of_range = points - counts.kept - counts.non_finite -
                                         counts.too_close - counts.over_max_pillars -
                                         counts.over_max_points,
                         .over_max_pillars = counts.over_max_pillars,
                         .over_max_points = counts.over_max_points,
                         .pillars_found = shared.found[frame]};
}

__device__ __forceinline__ void fill_unused_rows(const Launch& launch, const Shared& shared) {
  const Format& format = launch.format;
  const std::uint32_t thread = blockIdx.x * blockDim.x + threadIdx.x;
  const std::uint32_t threads = gridDim.x * blockDim.x;
#pragma unroll 1
  for (std::uint32_t frame = 0; frame < launch.frames; ++frame) {
    const std::size_t first = shared.first_rows[frame];
    const std::size_t start = first + min(shared.found[frame], format.max_pillars);
    const std::size_t end = first + format.max_pillars;
#pragma unroll 1
    for (std::size_t row = start + thread; row < end; row += threads) {
      reinterpret_cast<int4*>(launch.coords)[row] = {-1, -1, -1, -1};
      launch.num_points[row] = 0;
    }
    with_widest_word(format.row_bytes, [&]<typename Word>(Word zero) {
      const std::size_t words = format.row_bytes / sizeof(Word);
#pragma unroll 1
      for (std::size_t i = start * words + thread; i < end * words; i += threads) {
        reinterpret_cast<Word*>(launch.voxels)[i] = zero;
      }
    });
  }
}

template <std::uint32_t known_fields>
__global__ void __launch_bounds__(most_warps * 32, 1)
    voxelize(const __grid_constant__ Launch launch) {
  __shared__ Shared shared;
  // The marks, if they fit, and afterwards each warp's space for emitting.
  extern __shared__ uint4 dynamic_shared[];
  auto* space = reinterpret_cast<std::byte*>(dynamic_shared);
  const Share share(launch, shared, space);
  // The chores go to the warp that is likeliest to have no points and no pillars.
  const bool is_keeper = blockIdx.x == gridDim.x - 1 && warp() == warps() - 1;

  FrameCounts dropped{};
  if (warp() == warps() - 1) clear(shared.sums);
  if (is_keeper) {
    clear(launch.exchange->frames);
    clear(launch.exchange->class_sizes);
  }
  const std::uint32_t last_place = count_groups(share, dropped);
  meet(launch, 0, [] {});

  count_pillars(share, last_place);
  std::uint32_t class_offset = 0;
  meet(launch, 1, [&] { class_offset = publish_pillars(launch, shared); });

  list_groups(share, class_offset, dropped);
  meet(launch, 2, [&] { publish_counts(share); });

  if (launch.format.point_map) {
    complete_point_map(share);
    __syncthreads();
  }
  if (is_keeper && lane() < launch.frames) write_frame_totals(launch, shared, lane());
  emit_pillars<known_fields>(launch, shared, space);
  if (launch.format.fixed_shape) fill_unused_rows(launch, shared);
}

}  // namespace

const void* voxelize_kernel(std::uint32_t fields) {
  return reinterpret_cast<const void*>(fields == 4   ? voxelize<4>
                                       : fields == 5 ? voxelize<5>
                                                     : voxelize<0>);
}

}  // namespace pillarize::cuda
