#pragma once

#include <cuda.h>
#include <cuda_runtime_api.h>

#include <cstddef>
#include <cstdint>
#include <string_view>

#include "pillarize/error.hpp"

namespace pillarize::cuda {

[[noreturn]] void fail(cudaError_t status, std::string_view doing);

/// Throws the typed error for a failed call. `doing` completes "CUDA failed while ...".
inline void check(cudaError_t status, std::string_view doing) {
  if (status != cudaSuccess) fail(status, doing);
}

/// A function of the driver, which is not linked so that programs start on a machine without one.
void* driver_function(const char* name);
#define PILLARIZE_DRIVER(name) \
  reinterpret_cast<decltype(&(name))>(::pillarize::cuda::driver_function(#name))

/// Makes a GPU current on this thread until the scope ends. It then restores the caller's context
/// and not its device number, since choosing a device creates a context there.
class DeviceScope {
 public:
  explicit DeviceScope(int device);
  DeviceScope(const DeviceScope&) = delete;
  DeviceScope& operator=(const DeviceScope&) = delete;
  ~DeviceScope();

 private:
  bool switched_ = false;
  CUcontext callers_ = nullptr;
};

/// Runs `work` on a GPU for a destructor. It fails only if the context has gone, with all it held.
template <typename Work>
void clean_up(int device, const Work& work) noexcept {
  try {
    const DeviceScope scope(device);
    work();
  } catch (const Error&) {
    return;
  }
}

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
