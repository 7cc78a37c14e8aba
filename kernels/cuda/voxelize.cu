#include "cuda/emit.cuh"
#include "cuda/group.cuh"
#include "cuda/number.cuh"

namespace pillarize::cuda {
namespace {

template <typename Key, bool large>
__global__ void __launch_bounds__(32 * split_warps, 2)
    split(const __grid_constant__ Launch launch, const __grid_constant__ Tables tables) {
  split_chunk<Key, large>(launch, tables);
}

template <typename Key, std::uint32_t threads>
__global__ void __launch_bounds__(threads, 1024 / threads)
    group(const __grid_constant__ Launch launch) {
  __shared__ BucketSums sums;
  let_next_kernel_start();
  if (blockIdx.x == gridDim.x - 1) return number_pillars(launch);
  BucketGrouper<Key, threads>(launch, sums).run();
}

template <std::uint32_t known>
__global__ void __launch_bounds__(32 * emit_warps, 5) emit(const __grid_constant__ Launch launch) {
  emit_pillars<known>(launch);
}

__global__ void packed_starts(const __grid_constant__ Launch launch) {
  let_next_kernel_start();
  wait_for_earlier_work();
  find_packed_starts(launch);
}

template <typename Key, bool large>
Kernel splitter(std::uint32_t buckets) {
  const std::size_t staged = large ? 4 * 32 * split_warps * sizeof(Run<Key>) : 0;
  return {reinterpret_cast<const void*>(split<Key, large>), 32 * split_warps,
          static_cast<std::uint32_t>(staged + split_warps * buckets * sizeof(Tally))};
}

template <typename Key, std::uint32_t threads>
Kernel grouper() {
  return {reinterpret_cast<const void*>(group<Key, threads>), threads,
          sizeof(typename BucketGrouper<Key, threads>::Space)};
}

}  // namespace

Kernel split_kernel(bool dense, bool large, std::uint32_t buckets) {
  if (dense)
    return large ? splitter<std::uint32_t, true>(buckets) : splitter<std::uint32_t, false>(buckets);
  return large ? splitter<std::uint64_t, true>(buckets) : splitter<std::uint64_t, false>(buckets);
}

Kernel group_kernel(bool dense, bool large) {
  if (dense) return large ? grouper<std::uint32_t, 512>() : grouper<std::uint32_t, 256>();
  return large ? grouper<std::uint64_t, 512>() : grouper<std::uint64_t, 256>();
}

const void* emit_kernel(std::uint32_t known_fields) {
  return reinterpret_cast<const void*>(known_fields == 4   ? emit<4>
                                       : known_fields == 5 ? emit<5>
                                                           : emit<0>);
}
const void* packed_starts_kernel() { return reinterpret_cast<const void*>(packed_starts); }

}  // namespace pillarize::cuda
