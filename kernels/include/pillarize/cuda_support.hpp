#pragma once

#include <string_view>

#include "pillarize/error.hpp"

struct CUctx_st;

/// For code that calls CUDA beside the library. These are defined only in a build with CUDA.
namespace pillarize::cuda {

/// Throws the typed error for a cudaError_t, or a CUresult, which has the same numbers.
/// `doing` completes "CUDA failed while ...".
[[noreturn]] void fail(int status, std::string_view doing);

inline void check(int status, std::string_view doing) {
  if (status != 0) fail(status, doing);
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
  CUctx_st* callers_ = nullptr;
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

}  // namespace pillarize::cuda
