#include <algorithm>

#include "core/extent.hpp"
#include "cuda/cuda.hpp"
#include "cuda/runtime.hpp"

// Each block owns a strip of cells. It finds their rows by reading all coords, which are tiny
// beside the canvas, and then writes each byte of the strip once, in whole lines.

namespace pillarize::cuda {
namespace {

constexpr std::uint32_t threads = 1024;

struct Strip {
  std::uint32_t first, cells;
  /// Each cell's row, or -1.
  const std::int32_t* rows;
};

__device__ Strip find_rows(const ScatterJob& job, std::uint32_t strip_cells) {
  extern __shared__ int4 dynamic_shared[];
  auto* rows = reinterpret_cast<std::int32_t*>(dynamic_shared);
  const std::uint32_t first = blockIdx.x * strip_cells;
  const std::uint32_t cells = min(strip_cells, job.cells() - first);
  for (std::uint32_t i = threadIdx.x; i < cells; i += threads) rows[i] = -1;
  __syncthreads();

  const auto scan = [&](auto load) {
#pragma unroll 8
    for (std::uint32_t row = threadIdx.x; row < job.rows; row += threads) {
      const int4 at = load(job.coords + std::size_t{4} * row);
      const std::uint32_t cell = job.cell(at.x, at.y, at.z, at.w) - first;
      if (cell < cells) atomicMax(&rows[cell], row);
    }
  };
  if (reinterpret_cast<std::uintptr_t>(job.coords) % sizeof(int4) == 0) {
    scan([](const std::int32_t* at) { return __ldg(reinterpret_cast<const int4*>(at)); });
  } else {
    scan([](const std::int32_t* at) { return int4{at[0], at[1], at[2], at[3]}; });
  }
  __syncthreads();
  return {first, cells, rows};
}

template <typename Value, std::uint32_t count>
struct alignas(sizeof(Value) * count) Run {
  Value values[count];
};

/// A thread takes `count` neighbouring cells through a few channels.
template <typename Value, std::uint32_t count>
__global__ void __launch_bounds__(threads)
    channels_first(ScatterJob job, std::uint32_t strip_cells) {
  constexpr std::uint32_t depth = 4;
  const Strip strip = find_rows(job, strip_cells);
  const auto* features = reinterpret_cast<const Value*>(job.features);
  const std::uint32_t runs = strip.cells / count;
  const std::uint32_t layers = (job.channels + depth - 1) / depth;
  std::uint32_t run = threadIdx.x % runs;
  for (std::uint32_t layer = threadIdx.x / runs; layer < layers;) {
    const std::uint32_t channel = layer * depth;
    const auto rows = reinterpret_cast<const Run<std::int32_t, count>*>(strip.rows)[run];
    Run<Value, count> out[depth] = {};
#pragma unroll
    for (std::uint32_t i = 0; i < count; ++i) {
      if (rows.values[i] < 0) continue;
      const Value* from =
          features + static_cast<std::size_t>(rows.values[i]) * job.channels + channel;
#pragma unroll
      for (std::uint32_t c = 0; c < depth; ++c) {
        if (channel + c < job.channels) out[c].values[i] = __ldg(from + c);
      }
    }
    const std::uint32_t cell = strip.first + run * count;
    const std::size_t plane = std::size_t{cell / job.frame_cells()} * job.channels + channel;
    Value* to =
        reinterpret_cast<Value*>(job.canvas) + plane * job.frame_cells() + cell % job.frame_cells();
#pragma unroll
    for (std::uint32_t c = 0; c < depth; ++c, to += job.frame_cells()) {
      if (channel + c < job.channels) *reinterpret_cast<Run<Value, count>*>(to) = out[c];
    }
    run += threads;
    layer += run / runs;
    run %= runs;
  }
}

template <typename Word>
__global__ void __launch_bounds__(threads)
    channels_last(ScatterJob job, std::uint32_t strip_cells) {
  const Strip strip = find_rows(job, strip_cells);
  const std::uint32_t words = job.channels * job.value_bytes / sizeof(Word);
  const auto* features = reinterpret_cast<const Word*>(job.features);
  Word* canvas = reinterpret_cast<Word*>(job.canvas) + std::size_t{strip.first} * words;
  const std::uint32_t team = min(words, threads);
  const std::uint32_t teams = threads / team;
  if (threadIdx.x >= teams * team) return;
  for (std::uint32_t word = threadIdx.x % team; word < words; word += team) {
#pragma unroll 4
    for (std::uint32_t cell = threadIdx.x / team; cell < strip.cells; cell += teams) {
      const std::int32_t row = strip.rows[cell];
      canvas[std::size_t{cell} * words + word] =
          row < 0 ? Word{} : __ldg(features + static_cast<std::size_t>(row) * words + word);
    }
  }
}

using Kernel = void (*)(ScatterJob, std::uint32_t);

Kernel choose_kernel(const ScatterJob& job) {
  const bool half = job.value_bytes == 2;
  const auto canvas = reinterpret_cast<std::uintptr_t>(job.canvas);
  if (job.channels_last) {
    const auto features = reinterpret_cast<std::uintptr_t>(job.features);
    if ((canvas | features | job.channels * job.value_bytes) % 16 == 0) return channels_last<uint4>;
    return half ? channels_last<std::uint16_t> : channels_last<std::uint32_t>;
  }
  if ((canvas | job.frame_cells() * job.value_bytes) % 16 == 0) {
    return half ? channels_first<std::uint16_t, 8> : channels_first<std::uint32_t, 4>;
  }
  return half ? channels_first<std::uint16_t, 1> : channels_first<std::uint32_t, 1>;
}

}  // namespace

void scatter(const ScatterJob& job, int device, Stream stream) {
  const DeviceScope scope(device);
  const Gpu gpu = query_gpu(device);
  constexpr std::uint32_t line_cells = 64;
  const std::uint32_t longest = gpu.shared_bytes / sizeof(std::int32_t) - line_cells;
  const std::uint32_t strips = round_up((job.cells() - 1) / longest + 1, gpu.multiprocessors);
  const std::uint32_t strip_cells = round_up((job.cells() - 1) / strips + 1, line_cells);

  const Kernel kernel = choose_kernel(job);
  allow_all_shared_memory(reinterpret_cast<const void*>(kernel), gpu);
  kernel<<<(job.cells() - 1) / strip_cells + 1, threads, strip_cells * sizeof(std::int32_t),
           stream>>>(job, strip_cells);
  check(cudaGetLastError(), "scattering to the canvas");
}

}  // namespace pillarize::cuda
