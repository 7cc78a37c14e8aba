#include <algorithm>

#include "cuda/runtime.hpp"
#include "pillarize/reduce.hpp"
#include "reduce/layer.hpp"
#include "reduce/plain.hpp"

// A warp is a worker, with a lane for each of 32 channels, and takes whole pillars. Each block
// leaves its sums in the scratch memory, and a second kernel adds them up in double.

namespace pillarize::reduce {
namespace {

constexpr std::uint32_t lanes = 32;
constexpr std::uint32_t workers = 8;
/// As many as an H100 runs at once. It orders the additions, so it does not follow the GPU.
constexpr std::uint32_t max_blocks = TrainingLayer::scratch_rows / TrainingLayer::max_width;
/// A pillar of more rows goes to the whole block. Uncapped scans have some with thousands.
constexpr std::uint32_t crowded = 64;

/// Gives each lane the values of that lane in all the block's warps, folded in order.
template <std::uint32_t warps, typename T, typename Fold>
__device__ T fold_warps(T own, Fold fold) {
  __shared__ T values[warps][lanes];
  values[threadIdx.y][threadIdx.x] = own;
  __syncthreads();
  T all = values[0][threadIdx.x];
  for (std::uint32_t warp = 1; warp < warps; ++warp) all = fold(all, values[warp][threadIdx.x]);
  __syncthreads();
  return all;
}

struct WholeBlock {
  static constexpr std::uint32_t size = workers;

  __device__ std::uint32_t rank() const { return threadIdx.y; }

  template <typename T, typename Fold>
  __device__ T combine(T own, Fold fold) const {
    return fold_warps<workers>(own, fold);
  }
};

/// Lanes past the last channel repeat it, and so store the same values in the same places.
__device__ std::uint32_t own_channel(const Pass& pass) {
  return min(blockIdx.y * lanes + threadIdx.x, pass.channels - 1);
}

template <typename AnyPass>
__global__ void __launch_bounds__(lanes* workers, 4) visit_pillars(AnyPass pass, float* scratch) {
  const std::uint32_t channel = own_channel(pass);
  const Pillars& pillars = pass.pillars;
  const auto kept = pass.start(channel);
  float sums[AnyPass::sum_count + 1] = {};
  if constexpr (requires { pass.once(channel); }) {
    if (blockIdx.x == 0 && threadIdx.y == 0) pass.once(channel);
  }

  // Crowded pillars are often neighbours, so neighbours go to different blocks.
  for (std::uint32_t pillar = blockIdx.x + threadIdx.y * gridDim.x; pillar < pillars.count;
       pillar += workers * gridDim.x) {
    if (pillars[pillar].size <= crowded) pass.visit(kept, pillar, Alone{}, sums);
  }
  for (std::uint32_t first = blockIdx.x; first < pillars.count; first += lanes * gridDim.x) {
    const std::uint32_t own = first + threadIdx.x * gridDim.x;
    std::uint32_t left = __ballot_sync(~0U, own < pillars.count && pillars[own].size > crowded);
    for (; left != 0; left &= left - 1) {
      pass.visit(kept, first + (__ffs(left) - 1) * gridDim.x, WholeBlock{}, sums);
    }
  }

#pragma unroll
  for (std::uint32_t sum = 0; sum != AnyPass::sum_count; ++sum) {
    const float total = fold_warps<workers>(sums[sum], Add{});
    if (threadIdx.y == 0) scratch[pass.at(sum * gridDim.x + blockIdx.x, channel)] = total;
  }
}

/// A block for each sum, and each 32 channels.
template <typename AnyPass>
__global__ void __launch_bounds__(lanes* lanes)
    add_blocks(AnyPass pass, const float* scratch, std::uint32_t blocks) {
  const std::uint32_t channel = own_channel(pass);
  double total = 0;
#pragma unroll 8
  for (std::uint32_t block = threadIdx.y; block < blocks; block += lanes) {
    total += scratch[pass.at(blockIdx.x * blocks + block, channel)];
  }
  total = fold_warps<lanes>(total, Add{});
  if (threadIdx.y == 0) pass.finish(blockIdx.x, channel, total);
}

template <typename... Parameters, typename... Arguments>
void start(void (*kernel)(Parameters...), dim3 blocks, std::uint32_t warps, Stream stream,
           const Arguments&... arguments) {
  const cudaLaunchConfig_t config{.gridDim = blocks, .blockDim = {lanes, warps}, .stream = stream};
  cuda::check(cudaLaunchKernelEx(&config, kernel, arguments...), "reducing pillars");
}

}  // namespace

template <typename AnyPass>
void launch(const AnyPass& pass, float* scratch, int device, Stream stream) {
  const cuda::DeviceScope scope(device);
  const std::uint32_t groups = (pass.channels + lanes - 1) / lanes;
  const std::uint32_t blocks =
      std::min(pass.pillars.count / workers, (max_blocks - 1) / groups) + 1;
  start(visit_pillars<AnyPass>, {blocks, groups}, workers, stream, pass, scratch);
  if constexpr (AnyPass::sum_count != 0) {
    start(add_blocks<AnyPass>, {AnyPass::sum_count, groups}, lanes, stream, pass, scratch, blocks);
  }
}

#define PILLARIZE_LAUNCH(Name) template void launch(const Name&, float*, int, Stream)
#define PILLARIZE_LAUNCH_PLAIN(Type) \
  PILLARIZE_LAUNCH(Sum<Type>);       \
  PILLARIZE_LAUNCH(Max<Type>);       \
  PILLARIZE_LAUNCH(Broadcast<Type>)
#define PILLARIZE_LAUNCH_LAYER(width)    \
  PILLARIZE_LAUNCH(Measure<width>);      \
  PILLARIZE_LAUNCH(PoolRows<width>);     \
  PILLARIZE_LAUNCH(SumGradients<width>); \
  PILLARIZE_LAUNCH(Propagate<width>)

PILLARIZE_LAUNCH_PLAIN(float);
PILLARIZE_LAUNCH_PLAIN(double);
PILLARIZE_LAUNCH_LAYER(0);
PILLARIZE_LAUNCH_LAYER(9);
PILLARIZE_LAUNCH_LAYER(10);
PILLARIZE_LAUNCH_LAYER(11);
PILLARIZE_LAUNCH_LAYER(12);

}  // namespace pillarize::reduce
