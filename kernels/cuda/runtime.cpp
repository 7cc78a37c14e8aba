#include "cuda/runtime.hpp"

#include <mutex>

#include "core/text.hpp"
#include "cuda/cuda.hpp"
#include "cuda/launch.hpp"
#include "cuda/per_stream.hpp"

namespace pillarize::cuda {
namespace {

/// The errors after which, by CUDA's documentation, the process must be restarted.
bool poisons_context(int status) {
  switch (status) {
    case cudaErrorAssert:
    case cudaErrorECCUncorrectable:
    case cudaErrorHardwareStackError:
    case cudaErrorIllegalAddress:
    case cudaErrorIllegalInstruction:
    case cudaErrorInvalidAddressSpace:
    case cudaErrorInvalidPc:
    case cudaErrorLaunchFailure:
    case cudaErrorLaunchTimeout:
    case cudaErrorMisalignedAddress:
    case cudaErrorMpsClientTerminated:
    case cudaErrorNvlinkUncorrectable:
    case cudaErrorExternalDevice:
    case 226:  // cudaErrorContained and cudaErrorTensorMemoryLeak, which CUDA 12.0 has no names
               // for.
    case 721:
      return true;
    default:
      return false;
  }
}

std::string reason(int status) {
  if (status == cudaErrorInsufficientDriver) {
    return concat("there is no NVIDIA driver, or it is older than CUDA ", CUDART_VERSION / 1000);
  }
  if (status == cudaErrorInitializationError) {
    return "CUDA could not start. It does not survive a fork, so spawn workers instead";
  }
  return cudaGetErrorString(static_cast<cudaError_t>(status));
}

int attribute(cudaDeviceAttr name, int device) {
  int value = 0;
  check(cudaDeviceGetAttribute(&value, name, device), "asking about the GPU");
  return value;
}

struct Contexts {
  decltype(&cuCtxGetCurrent) get = PILLARIZE_DRIVER(cuCtxGetCurrent);
  decltype(&cuCtxSetCurrent) set = PILLARIZE_DRIVER(cuCtxSetCurrent);
};

const Contexts& contexts() {
  static const Contexts functions;
  return functions;
}

void check_usable(cudaError_t status, int device) {
  if (status == cudaSuccess) return;
  cudaGetLastError();
  throw DeviceUnavailable(concat("cuda:", device, " cannot be used: ", reason(status)));
}

}  // namespace

void fail(int status, std::string_view doing) {
  // Otherwise the caller's next check of its own work would find our error.
  cudaGetLastError();
  const std::string message = concat("CUDA failed while ", doing, ": ", reason(status));
  if (status == cudaErrorMemoryAllocation) throw ResourceExhausted(message);
  if (poisons_context(status)) throw DeviceLost(message);
  if (status == cudaErrorInitializationError || status == cudaErrorInsufficientDriver ||
      status == cudaErrorNoDevice || status == cudaErrorInvalidDevice) {
    throw DeviceUnavailable(message);
  }
  throw DeviceError(message);
}

void* driver_function(const char* name) {
  void* function = nullptr;
#if CUDART_VERSION >= 12050
  check(cudaGetDriverEntryPointByVersion(name, &function, 12000, cudaEnableDefault), "starting");
#else
  check(cudaGetDriverEntryPoint(name, &function, cudaEnableDefault), "starting");
#endif
  if (function == nullptr) throw DeviceUnavailable(concat("the CUDA driver has no ", name));
  return function;
}

DeviceScope::DeviceScope(int device) {
  int current = 0;
  check(cudaGetDevice(&current), "choosing the GPU");
  contexts().get(&callers_);
  switched_ = current != device;
  if (switched_ || callers_ == nullptr) check(cudaSetDevice(device), "choosing the GPU");
}

DeviceScope::~DeviceScope() {
  if (switched_) contexts().set(callers_);
}

cudaFuncAttributes allow_all_shared_memory(const void* kernel, int device) {
  cudaFuncAttributes attributes{};
  check(cudaFuncGetAttributes(&attributes, kernel), "loading a kernel");
  const int bytes = attribute(cudaDevAttrMaxSharedMemoryPerBlockOptin, device) -
                    static_cast<int>(attributes.sharedSizeBytes);
  if (attributes.maxDynamicSharedSizeBytes != bytes) {
    check(cudaFuncSetAttribute(kernel, cudaFuncAttributeMaxDynamicSharedMemorySize, bytes),
          "loading a kernel");
    attributes.maxDynamicSharedSizeBytes = bytes;
  }
  return attributes;
}

std::uint32_t multiprocessors(int device, [[maybe_unused]] cudaStream_t stream) {
#if CUDART_VERSION >= 12050
  // They are null with an older driver.
  static const auto find = [](const char* name) {
    void* function = nullptr;
    if (cudaGetDriverEntryPointByVersion(name, &function, 12040, cudaEnableDefault) != cudaSuccess)
      cudaGetLastError();
    return function;
  };
  static const auto context_of =
      reinterpret_cast<decltype(&cuStreamGetGreenCtx)>(find("cuStreamGetGreenCtx"));
  static const auto resource_of =
      reinterpret_cast<decltype(&cuGreenCtxGetDevResource)>(find("cuGreenCtxGetDevResource"));
  CUgreenCtx context = nullptr;
  CUdevResource share{};
  if (context_of != nullptr && context_of(stream, &context) == CUDA_SUCCESS && context != nullptr &&
      resource_of(context, &share, CU_DEV_RESOURCE_TYPE_SM) == CUDA_SUCCESS) {
    return share.sm.smCount;
  }
#endif
  return attribute(cudaDevAttrMultiProcessorCount, device);
}

void run_aside(const std::function<void(cudaStream_t)>& queue) {
  const RelaxedCapture relaxed;
  cudaStream_t side = nullptr;
  check(cudaStreamCreateWithFlags(&side, cudaStreamNonBlocking), "making a stream");
  const std::unique_ptr<CUstream_st, cudaError_t (*)(cudaStream_t)> owner(side, cudaStreamDestroy);
  queue(side);
  check(cudaStreamSynchronize(side), "preparing the GPU");
}

bool is_capturing(cudaStream_t stream) {
  cudaStreamCaptureStatus status = cudaStreamCaptureStatusNone;
  check(cudaStreamIsCapturing(stream, &status), "asking about the stream");
  return status != cudaStreamCaptureStatusNone;
}

unsigned long long stream_id(cudaStream_t stream) {
  unsigned long long id = 0;
  check(cudaStreamGetId(stream, &id), "asking about the stream");
  return id;
}

void require(int device) {
  int count = 0;
  check_usable(cudaGetDeviceCount(&count), device);
  if (device < 0 || device >= count) {
    throw DeviceUnavailable(concat("cuda:", device, " cannot be used: there are ", count, " GPUs"));
  }
  // This makes its context, which fails on a GPU that is full or that another process has taken.
  check_usable(cudaInitDevice(device, 0, 0), device);
  const DeviceScope scope(device);
  cudaFuncAttributes attributes{};
  check_usable(cudaFuncGetAttributes(&attributes, packed_starts_kernel()), device);
}

std::string product_name(int device) {
  cudaDeviceProp properties{};
  check(cudaGetDeviceProperties(&properties, device), "asking about the GPU");
  return properties.name;
}

void synchronize(int device) {
  const DeviceScope scope(device);
  check(cudaDeviceSynchronize(), "waiting for the GPU");
}

std::byte* allocate(Pool::Kind kind, int device, std::size_t bytes) {
  const DeviceScope scope(device);
  const RelaxedCapture relaxed;
  void* memory = nullptr;
  const bool pinned = kind == Pool::Kind::pinned;
  const cudaError_t status =
      pinned ? cudaHostAlloc(&memory, bytes, cudaHostAllocPortable) : cudaMalloc(&memory, bytes);
  if (status != cudaSuccess) {
    fail(status, concat("allocating ", bytes, " bytes of ", pinned ? "pinned" : "GPU", " memory"));
  }
  return static_cast<std::byte*>(memory);
}

void release(Pool::Kind kind, int device, std::byte* memory) noexcept {
  clean_up(device, [&] {
    const RelaxedCapture relaxed;
    check(kind == Pool::Kind::pinned ? cudaFreeHost(memory) : cudaFree(memory), "freeing memory");
  });
}

void copy_points(std::span<const std::byte> source, Device from, std::byte* target, Device to,
                 Stream stream) {
  const DeviceScope scope(to.is_cuda() ? to.index : from.index);
  check(cudaMemcpyAsync(target, source.data(), source.size(), cudaMemcpyDefault, stream),
        "copying the points");
  if (from != to) check(cudaStreamSynchronize(stream), "copying the points");
}

Device locate(const void* address) {
  cudaPointerAttributes found{};
  const cudaError_t status = cudaPointerGetAttributes(&found, address);
  if (status == cudaErrorNoDevice || status == cudaErrorInsufficientDriver) return Device::cpu();
  check(status, "asking where the points are");
  const bool on_gpu = found.type == cudaMemoryTypeDevice || found.type == cudaMemoryTypeManaged;
  return on_gpu ? Device::cuda(found.device) : Device::cpu();
}

Pool stream_pool(int device, Stream stream) {
  struct Pools {
    std::mutex mutex;
    PerStream<Pool> by_stream;
  };
  // Never destroyed, because CUDA may be gone before static destructors run.
  static auto* const pools = new Pools;
  const DeviceScope scope(device);
  if (is_capturing(stream)) refuse("a CUDA graph needs the caller's buffers: use the _async call");
  const std::scoped_lock lock(pools->mutex);
  return pools->by_stream.find(stream_id(stream), Pool::Kind::device, Device::cuda(device));
}

}  // namespace pillarize::cuda
