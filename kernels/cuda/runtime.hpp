#pragma once

#include <cuda.h>
#include <cuda_runtime_api.h>

#include <cstddef>
#include <cstdint>

#include "pillarize/cuda_support.hpp"

namespace pillarize::cuda {

/// Lets this thread allocate while some stream is being captured, until the scope ends.
class RelaxedCapture {
 public:
  RelaxedCapture() { cudaThreadExchangeStreamCaptureMode(&mode_); }
  RelaxedCapture(const RelaxedCapture&) = delete;
  RelaxedCapture& operator=(const RelaxedCapture&) = delete;
  ~RelaxedCapture() { cudaThreadExchangeStreamCaptureMode(&mode_); }

 private:
  cudaStreamCaptureMode mode_ = cudaStreamCaptureModeRelaxed;
};

/// What launches are sized by.
struct Gpu {
  std::uint32_t multiprocessors;
  /// The most shared memory that a block can have.
  std::uint32_t shared_bytes;
};

Gpu query_gpu(int device);

/// Lets a kernel use all the shared memory of the current GPU, and returns its attributes.
cudaFuncAttributes allow_all_shared_memory(const void* kernel, const Gpu& gpu);

bool is_capturing(cudaStream_t stream);

/// Unlike the handle, this is never given to another stream.
unsigned long long stream_id(cudaStream_t stream);

}  // namespace pillarize::cuda
