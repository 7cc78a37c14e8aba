#include <map>
#include <mutex>

#include "cuda/cuda.hpp"
#include "cuda/runtime.hpp"
#include "cuda/warp.cuh"
#include "cuda/workspace.hpp"

// One kernel notes each cell's row in a map. A second goes through the canvas strip by strip, and
// writes each byte once, in whole lines. It leaves the map empty again.

namespace pillarize::cuda {
namespace {

constexpr std::uint32_t threads = 256;
constexpr std::uint32_t strip_cells = 128;

__global__ void note_rows(ScatterJob job, std::uint32_t* map) {
  wait_for_earlier_work();
  let_next_kernel_start();
  const std::uint32_t row = blockIdx.x * threads + threadIdx.x;
  if (row >= job.rows) return;
  const std::uint32_t cell = job.cell_of(row);
  if (cell < job.cells()) atomicMax(map + cell, row + 1);
}

/// The rows of the block's cells, or -1.
__device__ const std::int32_t* take_rows(const ScatterJob& job, std::uint32_t* map) {
  __shared__ alignas(32) std::int32_t rows[strip_cells];
  wait_for_earlier_work();
  const std::uint32_t cell = blockIdx.x * strip_cells + threadIdx.x;
  if (threadIdx.x < strip_cells && cell < job.cells()) {
    rows[threadIdx.x] = map[cell] - 1;
    if (rows[threadIdx.x] >= 0) map[cell] = 0;
  }
  __syncthreads();
  return rows;
}

template <typename Value, std::uint32_t count>
struct alignas(sizeof(Value) * count) Run {
  Value values[count];
};

/// A thread takes `count` neighbouring cells, through `depth` channels at a time.
template <typename Value, std::uint32_t count, std::uint32_t depth>
__global__ void __launch_bounds__(threads) channels_first(ScatterJob job, std::uint32_t* map) {
  constexpr std::uint32_t runs = strip_cells / count;
  const std::int32_t* strip = take_rows(job, map);
  const std::uint32_t cell = blockIdx.x * strip_cells + threadIdx.x % runs * count;
  if (cell >= job.cells()) return;
  const auto rows = reinterpret_cast<const Run<std::int32_t, count>*>(strip)[threadIdx.x % runs];
  const std::size_t plane = job.frame_cells();
  Value* canvas = reinterpret_cast<Value*>(job.canvas) +
                  cell / job.frame_cells() * plane * job.channels + cell % job.frame_cells();

  for (std::uint32_t channel = threadIdx.x / runs * depth; channel < job.channels;
       channel += threads / runs * depth) {
    const Value* features = reinterpret_cast<const Value*>(job.features) + channel;
    Run<Value, depth> in[count] = {};
#pragma unroll
    for (std::uint32_t i = 0; i < count; ++i) {
      if (rows.values[i] < 0) continue;
      in[i] = *reinterpret_cast<const Run<Value, depth>*>(
          features + static_cast<std::size_t>(rows.values[i]) * job.channels);
    }
#pragma unroll
    for (std::uint32_t c = 0; c < depth; ++c) {
      Run<Value, count> out;
#pragma unroll
      for (std::uint32_t i = 0; i < count; ++i) out.values[i] = in[i].values[c];
      *reinterpret_cast<Run<Value, count>*>(canvas + (channel + c) * plane) = out;
    }
  }
}

template <typename Word>
__global__ void __launch_bounds__(threads) channels_last(ScatterJob job, std::uint32_t* map) {
  const std::int32_t* rows = take_rows(job, map);
  const std::uint32_t first = blockIdx.x * strip_cells;
  const std::uint32_t cells = min(strip_cells, job.cells() - first);
  const std::uint32_t words = job.channels * job.value_bytes / sizeof(Word);
  const auto* features = reinterpret_cast<const Word*>(job.features);
  Word* canvas = reinterpret_cast<Word*>(job.canvas) + std::size_t{first} * words;
  const std::uint32_t team = min(words, threads);
  const std::uint32_t teams = threads / team;
  if (threadIdx.x >= teams * team) return;
  for (std::uint32_t word = threadIdx.x % team; word < words; word += team) {
#pragma unroll 4
    for (std::uint32_t cell = threadIdx.x / team; cell < cells; cell += teams) {
      const std::int32_t row = rows[cell];
      canvas[std::size_t{cell} * words + word] =
          row < 0 ? Word{} : __ldg(features + static_cast<std::size_t>(row) * words + word);
    }
  }
}

/// A warp takes a row. The one row that finds its number in the map takes the cell, and clears it.
template <typename Value>
__global__ void __launch_bounds__(threads) gather_rows(ScatterJob job, std::uint32_t* map) {
  wait_for_earlier_work();
  const std::uint32_t row = blockIdx.x * (threads / 32) + threadIdx.x / 32;
  if (row >= job.rows) return;
  std::uint32_t cell = job.cell_of(row);
  if (threadIdx.x % 32 == 0 && cell < job.cells() && atomicCAS(map + cell, row + 1, 0) != row + 1) {
    cell = job.cells();
  }
  cell = __shfl_sync(~0U, cell, 0);
  for (std::uint32_t channel = threadIdx.x % 32; channel < job.channels; channel += 32) {
    job.gather<Value>(row, cell, channel);
  }
}

using Kernel = void (*)(ScatterJob, std::uint32_t*);

/// The kernel with the widest loads and stores that sizes and addresses allow.
template <typename Value>
Kernel choose_kernel(const ScatterJob& job) {
  constexpr std::uint32_t wide = 16 / sizeof(Value);
  const auto canvas = reinterpret_cast<std::uintptr_t>(job.canvas);
  const auto rows = reinterpret_cast<std::uintptr_t>(job.features) | job.channels * sizeof(Value);
  if (job.channels_last)
    return (canvas | rows) % 16 == 0 ? channels_last<uint4> : channels_last<Value>;
  if ((canvas | job.frame_cells() * sizeof(Value)) % 16 != 0) return channels_first<Value, 1, 1>;
  return rows % (4 * sizeof(Value)) == 0 ? channels_first<Value, wide, 4>
                                         : channels_first<Value, wide, 1>;
}

void start(Kernel kernel, std::uint32_t blocks, const ScatterJob& job, std::uint32_t* map,
           cudaStream_t stream) {
  cudaFuncAttributes compiled{};
  check(cudaFuncGetAttributes(&compiled, kernel), "loading a kernel");
  cudaLaunchAttribute overlap{.id = cudaLaunchAttributeProgrammaticStreamSerialization};
  overlap.val.programmaticStreamSerializationAllowed = compiled.ptxVersion >= 90;
  const cudaLaunchConfig_t config{
      .gridDim = blocks, .blockDim = threads, .stream = stream, .attrs = &overlap, .numAttrs = 1};
  check(cudaLaunchKernelEx(&config, kernel, job, map), "scattering to the canvas");
}

/// Fills the map, and starts a kernel that uses and empties it.
void start_with_map(Kernel kernel, std::uint32_t blocks, const ScatterJob& job, int device,
                    Stream stream) {
  struct Maps {
    std::mutex mutex;
    std::map<int, Workspaces> by_device;
  };
  // Never destroyed, because CUDA may be gone before static destructors run.
  static auto* const maps = new Maps;
  const DeviceScope scope(device);
  const std::scoped_lock lock(maps->mutex);
  Workspaces& workspaces = maps->by_device.try_emplace(device, device).first->second;
  const Workspace& workspace =
      workspaces.find({.zeroed = sizeof(std::uint32_t) * job.cells()}, stream);
  auto* map = reinterpret_cast<std::uint32_t*>(workspace.zeroed());
  start(note_rows, job.rows / threads + 1, job, map, stream);
  start(kernel, blocks, job, map, stream);
}

}  // namespace

void scatter(const ScatterJob& job, int device, Stream stream) {
  start_with_map(
      job.value_bytes == 2 ? choose_kernel<std::uint16_t>(job) : choose_kernel<std::uint32_t>(job),
      (job.cells() - 1) / strip_cells + 1, job, device, stream);
}

void gather(const ScatterJob& job, int device, Stream stream) {
  start_with_map(job.value_bytes == 2 ? gather_rows<std::uint16_t> : gather_rows<std::uint32_t>,
                 job.rows / (threads / 32) + 1, job, device, stream);
}

}  // namespace pillarize::cuda
