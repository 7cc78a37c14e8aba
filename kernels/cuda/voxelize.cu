#include "cuda/emit.cuh"
#include "cuda/group.cuh"
#include "cuda/large_pillars.cuh"
#include "cuda/number.cuh"

namespace pillarize::cuda {
namespace {

template <typename Key, bool large>
__global__ void __launch_bounds__(32 * split_warps, 2)
    split(const __grid_constant__ Launch launch, const __grid_constant__ Tables tables) {
  split_chunk<Key, large>(launch, tables);
}

/// A multiprocessor that holds more than 1,024 threads keeps an eighth of its registers from the
/// grouping, for the kernel that runs beside it.
constexpr std::uint32_t with_spare_registers(std::uint32_t threads) {
#if __CUDA_ARCH__ >= 800
  threads += threads / 8;
#endif
  return threads;
}

template <typename Key, std::uint32_t threads>
__global__ void __launch_bounds__(with_spare_registers(threads), 1024 / threads)
    group(const __grid_constant__ Launch launch) {
  __shared__ BucketSums sums;
  let_next_kernel_start();
  if (blockIdx.x == gridDim.x - 1) return number_pillars(launch);
  BucketGrouper<Key, threads>(launch, sums).run();
}

template <std::uint32_t known, bool pieces>
__global__ void __launch_bounds__(32 * emit_warps, 5) emit(const __grid_constant__ Launch launch) {
  emit_pillars<known, pieces>(launch);
}

__global__ void packed_starts(const __grid_constant__ Launch launch) {
  let_next_kernel_start();
  wait_for_earlier_work();
  find_packed_starts(launch);
}

__global__ void __launch_bounds__(piece_points) large_means(const __grid_constant__ Launch launch) {
  let_next_kernel_start();
  wait_for_earlier_work();
  average_large_pillars(launch);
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

const void* emit_kernel(std::uint32_t known_fields, bool pieces) {
  if (known_fields == 4)
    return reinterpret_cast<const void*>(pieces ? emit<4, true> : emit<4, false>);
  if (known_fields == 5)
    return reinterpret_cast<const void*>(pieces ? emit<5, true> : emit<5, false>);
  return reinterpret_cast<const void*>(emit<0, true>);
}
const void* packed_starts_kernel() { return reinterpret_cast<const void*>(packed_starts); }
const void* large_means_kernel() { return reinterpret_cast<const void*>(large_means); }

}  // namespace pillarize::cuda
