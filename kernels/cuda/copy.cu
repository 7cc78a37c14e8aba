#include <algorithm>
#include <cstring>

#include "cuda/lags.hpp"
#include "cuda/launch.hpp"
#include "cuda/runtime.hpp"

namespace pillarize::cuda {
namespace {

struct Words {
  std::uint64_t values[500];
};

__global__ void store_words(const __grid_constant__ Words words, std::uint64_t* to) {
  to[threadIdx.x] = words.values[threadIdx.x];
}

__global__ void store_lags(const Source source, const FieldSource field, float* to) {
  to[threadIdx.x] = sample_lag(source, field, threadIdx.x);
}

}  // namespace

void sample_lags(const Source& source, const FieldSource& field, float* to, cudaStream_t stream) {
  const cudaLaunchConfig_t config{.gridDim = 1, .blockDim = lag_samples, .stream = stream};
  check(cudaLaunchKernelEx(&config, store_lags, source, field, to), "sampling the time lags");
}

void upload(const std::byte* bytes, std::size_t count, std::byte* to, cudaStream_t stream) {
  for (std::size_t done = 0; done < count; done += sizeof(Words)) {
    const std::size_t length = std::min(sizeof(Words), count - done);
    Words words{};
    std::memcpy(&words, bytes + done, length);
    const cudaLaunchConfig_t config{
        .gridDim = 1, .blockDim = static_cast<unsigned>(length + 7) / 8, .stream = stream};
    check(cudaLaunchKernelEx(&config, store_words, words,
                             reinterpret_cast<std::uint64_t*>(to + done)),
          "describing the clouds to the GPU");
  }
}

}  // namespace pillarize::cuda
