#pragma once

#include <cuda.h>
#include <cuda_runtime_api.h>

#include <cstddef>
#include <cstdint>
#include <functional>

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

/// Lets a kernel use all the shared memory of the current GPU, and returns its attributes.
cudaFuncAttributes allow_all_shared_memory(const void* kernel, int device);

/// Those that the stream may use, which in a green context are only some of the GPU's.
std::uint32_t multiprocessors(int device, cudaStream_t stream);

/// Queues work on a stream of its own and waits for it, even while another is being captured.
void run_aside(const std::function<void(cudaStream_t)>& queue);

bool is_capturing(cudaStream_t stream);

/// Unlike the handle, this is never given to another stream.
unsigned long long stream_id(cudaStream_t stream);

}  // namespace pillarize::cuda
