#include <cooperative_groups.h>

#include "cuda/emit.cuh"
#include "cuda/group.cuh"

// docs/architecture.md explains the four steps. The launch is cooperative, which guarantees that
// all blocks are resident, and so that they can wait for each other.

namespace pillarize::cuda {
namespace {

__device__ __forceinline__ void clear_words(void* memory, std::uint32_t bytes) {
  for (std::uint32_t i = threadIdx.x; i < bytes / 4; i += blockDim.x) {
    static_cast<std::uint32_t*>(memory)[i] = 0;
  }
}

__device__ __forceinline__ void prepare(const Launch& launch, Shared& shared) {
  if (launch.tables.uploaded == nullptr) {
    for (std::uint32_t i = threadIdx.x; i < launch.tables.bytes / 4; i += blockDim.x) {
      reinterpret_cast<std::uint32_t*>(shared.tables)[i] =
          reinterpret_cast<const std::uint32_t*>(launch.inline_tables)[i];
    }
  }
  clear_words(shared.counts, offsetof(Shared, warp_firsts) - offsetof(Shared, counts));
  __syncthreads();

#if __CUDA_ARCH__ >= 900
  // The launch may have begun while earlier work on the stream was ending. Nothing above reads
  // or writes global memory.
  cudaGridDependencySynchronize();
#endif
  if (blockIdx.x == gridDim.x - 1) {
    clear_words(launch.exchange->frames,
                offsetof(Exchange, rows_so_far) - offsetof(Exchange, frames));
  }
  if (threadIdx.x == 0) {
    shared.rows_before = launch.first_frame == 0 ? 0 : launch.exchange->rows_so_far;
  }
}

__device__ __forceinline__ void write_frame_totals(const Context& context, std::uint32_t frame) {
  const Launch& launch = context.launch;
  const std::uint32_t pillars = min(context.shared.found[frame], launch.format.max_pillars);
  launch.num_pillars[frame] = pillars;
  if (frame == launch.frames - 1) {
    const std::uint32_t rows = launch.format.fixed_shape ? launch.format.max_pillars : pillars;
    launch.exchange->rows_so_far = context.shared.first_rows[frame] + rows;
  }
  if (launch.stats == nullptr) return;

  const FrameCounts counts = launch.exchange->frames[frame];
  std::uint32_t points = 0;
  for (std::uint32_t i = 0; i < launch.tables.sources; ++i) {
    if (context.sources()[i].frame == frame) points += context.sources()[i].used_points();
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
                         .pillars_found = counts.found};
}

__device__ __forceinline__ void fill_unused_rows(const Context& context) {
  const Launch& launch = context.launch;
  const Format& format = launch.format;
  const std::uint32_t thread = blockIdx.x * blockDim.x + threadIdx.x;
  const std::uint32_t threads = gridDim.x * blockDim.x;
  for (std::uint32_t frame = 0; frame < launch.frames; ++frame) {
    const std::size_t first = context.shared.first_rows[frame];
    const std::size_t start = first + min(context.shared.found[frame], format.max_pillars);
    const std::size_t end = first + format.max_pillars;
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

__global__ void __launch_bounds__(most_warps * 32, 1)
    voxelize(const __grid_constant__ Launch launch) {
  __shared__ Shared shared;
  // The marks, if they fit, and afterwards each warp's space for emitting.
  extern __shared__ uint4 dynamic_shared[];
  auto* space = reinterpret_cast<std::byte*>(dynamic_shared);
  const auto grid = cooperative_groups::this_grid();

  prepare(launch, shared);
  const Context context(launch, shared, space);
  count_groups(context);
  grid.sync();
  const std::uint32_t class_offset = count_pillars(context);
  grid.sync();
  list_groups(context, class_offset);
  grid.sync();

  if (launch.format.point_map) {
    complete_point_map(context);
    __syncthreads();
  }
  emit_pillars(context, space);
  if (launch.format.fixed_shape) fill_unused_rows(context);
  if (blockIdx.x == gridDim.x - 1 && warp() == warps() - 1 && lane() < launch.frames) {
    write_frame_totals(context, lane());
  }
}

}  // namespace

const void* voxelize_kernel() { return reinterpret_cast<const void*>(&voxelize); }

}  // namespace pillarize::cuda
