#include <algorithm>
#include <cstring>
#include <cub/block/block_scan.cuh>

#include "cuda/launch.hpp"
#include "cuda/runtime.hpp"

namespace pillarize::cuda {
namespace {

constexpr std::uint32_t threads = 512;

struct Parcel {
  std::uint64_t words[500];
};

__global__ void unwrap(const __grid_constant__ Parcel parcel, std::uint32_t words,
                       std::uint64_t* to) {
  if (threadIdx.x < words) to[threadIdx.x] = parcel.words[threadIdx.x];
}

/// Each block adds up the counts before its rows for itself, so no block waits for another.
__global__ void pack_rows(Format format, const float* voxels, const std::int32_t* counts,
                          std::uint32_t rows, float* points) {
  using Scan = cub::BlockScan<std::uint32_t, threads>;
  __shared__ Scan::TempStorage storage;
  __shared__ std::uint32_t starts[threads];
  const std::uint32_t share = (rows + gridDim.x - 1) / gridDim.x;
  const std::uint32_t begin = min(rows, blockIdx.x * share);
  const std::uint32_t end = min(rows, begin + share);

  std::uint32_t part = 0;
  for (std::uint32_t row = threadIdx.x; row < begin; row += threads) part += counts[row];
  std::uint32_t before = 0;
  Scan(storage).ExclusiveSum(part, part, before);

  constexpr std::uint32_t team = 8;
  for (std::uint32_t first = begin; first < end; first += threads) {
    __syncthreads();
    const std::uint32_t length = min(threads, end - first);
    std::uint32_t total = 0;
    Scan(storage).ExclusiveSum(threadIdx.x < length ? counts[first + threadIdx.x] : 0,
                               starts[threadIdx.x], total);
    __syncthreads();
    for (std::uint32_t i = threadIdx.x / team; i < length; i += threads / team) {
      const float* from = voxels + std::size_t{first + i} * (format.row_bytes / sizeof(float));
      float* to = points + std::size_t{before + starts[i]} * format.fields;
      const std::uint32_t values = counts[first + i] * format.fields;
      for (std::uint32_t v = threadIdx.x % team; v < values; v += team) to[v] = from[v];
    }
    before += total;
  }
}

}  // namespace

void upload(const std::byte* bytes, std::size_t count, std::byte* to, cudaStream_t stream) {
  for (std::size_t done = 0; done < count; done += sizeof(Parcel)) {
    const std::size_t length = std::min(sizeof(Parcel), count - done);
    Parcel parcel{};
    std::memcpy(&parcel, bytes + done, length);
    unwrap<<<1, threads, 0, stream>>>(parcel, (length + 7) / 8,
                                      reinterpret_cast<std::uint64_t*>(to + done));
    check(cudaGetLastError(), "describing the clouds to the GPU");
  }
}

void pack(const Format& format, const std::byte* voxels, const std::int32_t* num_points,
          std::uint32_t rows, std::byte* points, cudaStream_t stream) {
  constexpr std::uint32_t blocks = 128;
  pack_rows<<<blocks, threads, 0, stream>>>(format, reinterpret_cast<const float*>(voxels),
                                            num_points, rows, reinterpret_cast<float*>(points));
  check(cudaGetLastError(), "packing the kept points");
}

}  // namespace pillarize::cuda
