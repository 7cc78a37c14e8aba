#pragma once

#include <cuda.h>
#include <dlfcn.h>

#include <cstdlib>
#include <string>

#include "pillarize/cuda_support.hpp"
#include "pillarize/device.hpp"

namespace pillarize::test {

/// A stream that has only some of the first GPU's multiprocessors.
class GreenContext {
 public:
  GreenContext(const GreenContext&) = delete;
  GreenContext& operator=(const GreenContext&) = delete;

  [[nodiscard]] Stream stream() const { return stream_; }

#if CUDA_VERSION >= 12050
// The library asks the driver for the functions of CUDA 12.0, and these came later.
#define DRIVER_CALL(name, ...) \
  cuda::check(reinterpret_cast<decltype(&(name))>(dlsym(driver_, #name))(__VA_ARGS__), #name)

  explicit GreenContext(unsigned multiprocessors) {
    require_device(Device::cuda());
    CUdevResource whole{};
    CUdevResource share{};
    CUdevResourceDesc description = nullptr;
    unsigned shares = 1;
    DRIVER_CALL(cuDeviceGetDevResource, 0, &whole, CU_DEV_RESOURCE_TYPE_SM);
    DRIVER_CALL(cuDevSmResourceSplitByCount, &share, &shares, &whole, nullptr, 0, multiprocessors);
    DRIVER_CALL(cuDevResourceGenerateDesc, &description, &share, 1);
    DRIVER_CALL(cuGreenCtxCreate, &context_, description, 0, CU_GREEN_CTX_DEFAULT_STREAM);
    DRIVER_CALL(cuGreenCtxStreamCreate, &stream_, context_, CU_STREAM_NON_BLOCKING, 0);
  }

  ~GreenContext() {
    cuda::clean_up(0, [&] {
      DRIVER_CALL(cuStreamDestroy_v2, stream_);
      DRIVER_CALL(cuGreenCtxDestroy, context_);
    });
  }
#undef DRIVER_CALL

 private:
  void* driver_ = dlopen("libcuda.so.1", RTLD_NOW);
  CUgreenCtx context_ = nullptr;
#else
  explicit GreenContext(unsigned /*multiprocessors*/) {
    throw DeviceUnavailable("green contexts need CUDA 12.5");
  }

 private:
#endif
  Stream stream_ = nullptr;
};

/// A stream with as many multiprocessors as PILLARIZE_MULTIPROCESSORS says, or null if it is unset.
inline Stream confined_stream() {
  const char* count = std::getenv("PILLARIZE_MULTIPROCESSORS");
  if (count == nullptr) return nullptr;
  static const GreenContext share(std::stoi(count));
  return share.stream();
}

}  // namespace pillarize::test
