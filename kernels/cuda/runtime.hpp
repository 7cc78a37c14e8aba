#pragma once

#include <cuda_runtime_api.h>

#include <cstddef>
#include <cstdint>
#include <string_view>

namespace pillarize::cuda {

[[noreturn]] void fail(cudaError_t status, std::string_view doing);

/// Throws the typed error for a failed call. `doing` completes "CUDA failed while ...".
inline void check(cudaError_t status, std::string_view doing) {
  if (status != cudaSuccess) fail(status, doing);
}

/// Makes a GPU current on this thread until the scope ends.
class DeviceScope {
 public:
  explicit DeviceScope(int device);
  DeviceScope(const DeviceScope&) = delete;
  DeviceScope& operator=(const DeviceScope&) = delete;
  ~DeviceScope();

 private:
  int device_;
  int callers_ = 0;
};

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
