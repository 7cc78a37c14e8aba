#include "proto/gpu.hpp"

#include <cuda.h>
#include <cuda_runtime_api.h>

#include <cstdint>
#include <string_view>

#include "pillarize/error.hpp"

namespace pillarize::wire::gpu {
namespace {

void check(cudaError_t error, const std::string& action) {
  if (error == cudaSuccess) return;
  cudaGetLastError();
  const std::string message = "cannot " + action + ": " + cudaGetErrorString(error);
  if (error == cudaErrorMemoryAllocation) throw ResourceExhausted(message);
  throw DeviceError(message);
}

/// The driver is not linked, so that a program starts on a machine without one.
template <typename Function>
Function* entry_point(const char* name) {
  void* function = nullptr;
#if CUDART_VERSION >= 12050
  const auto error = cudaGetDriverEntryPointByVersion(name, &function, 12000, cudaEnableDefault);
#else
  const auto error = cudaGetDriverEntryPoint(name, &function, cudaEnableDefault);
#endif
  if (error != cudaSuccess || function == nullptr) {
    throw DeviceUnavailable(std::string("the CUDA driver has no ") + name);
  }
  return reinterpret_cast<Function*>(function);
}

#define PILLARIZE_ENTRY(function) entry_point<decltype(function)>(#function)

struct Driver {
  decltype(&cuGetErrorString) error_text = PILLARIZE_ENTRY(cuGetErrorString);
  decltype(&cuCtxGetCurrent) get_context = PILLARIZE_ENTRY(cuCtxGetCurrent);
  decltype(&cuCtxSetCurrent) set_context = PILLARIZE_ENTRY(cuCtxSetCurrent);
  decltype(&cuMemGetAllocationGranularity) granularity =
      PILLARIZE_ENTRY(cuMemGetAllocationGranularity);
  decltype(&cuMemCreate) create = PILLARIZE_ENTRY(cuMemCreate);
  decltype(&cuMemRelease) release = PILLARIZE_ENTRY(cuMemRelease);
  decltype(&cuMemExportToShareableHandle) export_handle =
      PILLARIZE_ENTRY(cuMemExportToShareableHandle);
  decltype(&cuMemImportFromShareableHandle) import_handle =
      PILLARIZE_ENTRY(cuMemImportFromShareableHandle);
  decltype(&cuMemAddressReserve) reserve = PILLARIZE_ENTRY(cuMemAddressReserve);
  decltype(&cuMemAddressFree) free = PILLARIZE_ENTRY(cuMemAddressFree);
  decltype(&cuMemMap) map = PILLARIZE_ENTRY(cuMemMap);
  decltype(&cuMemUnmap) unmap = PILLARIZE_ENTRY(cuMemUnmap);
  decltype(&cuMemSetAccess) set_access = PILLARIZE_ENTRY(cuMemSetAccess);
};

const Driver& driver() {
  static const Driver functions;
  return functions;
}

void check(CUresult error, const std::string& action) {
  if (error == CUDA_SUCCESS) return;
  const char* text = nullptr;
  driver().error_text(error, &text);
  const std::string message = "cannot " + action + ": " + (text != nullptr ? text : "CUDA failed");
  if (error == CUDA_ERROR_OUT_OF_MEMORY) throw ResourceExhausted(message);
  throw DeviceUnavailable(message);
}

/// Makes a GPU current for a scope. It restores the context and not the device number, since
/// setting device 0 would create a context there. A failure shows in the next CUDA call.
class OnDevice {
 public:
  explicit OnDevice(Device device) {
    driver().get_context(&previous_);
    cudaSetDevice(device.index);
  }
  OnDevice(const OnDevice&) = delete;
  OnDevice& operator=(const OnDevice&) = delete;
  ~OnDevice() {
    if (previous_ != nullptr) driver().set_context(previous_);
  }

 private:
  CUcontext previous_ = nullptr;
};

CUmemAllocationProp shareable(Device device) {
  CUmemAllocationProp properties{};
  properties.type = CU_MEM_ALLOCATION_TYPE_PINNED;
  properties.requestedHandleTypes = CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR;
  properties.location.type = CU_MEM_LOCATION_TYPE_DEVICE;
  properties.location.id = device.index;
  return properties;
}

/// A mapping holds its own reference to an allocation, so this one need only last a scope.
struct Allocation {
  CUmemGenericAllocationHandle handle = 0;

  Allocation() = default;
  Allocation(const Allocation&) = delete;
  Allocation& operator=(const Allocation&) = delete;
  ~Allocation() {
    if (handle != 0) driver().release(handle);
  }
};

Block map(const Allocation& allocation, std::size_t bytes, Device device) {
  CUdeviceptr start = 0;
  check(driver().reserve(&start, bytes, 0, 0, 0), "reserve device addresses");
  Block memory(reinterpret_cast<std::byte*>(start), [=](std::byte*) {
    const OnDevice on(device);
    driver().unmap(start, bytes);
    driver().free(start, bytes);
  });
  check(driver().map(start, bytes, 0, allocation.handle, 0), "map shared device memory");
  const CUmemAccessDesc access{.location = shareable(device).location,
                               .flags = CU_MEM_ACCESS_FLAGS_PROT_READWRITE};
  check(driver().set_access(start, bytes, &access, 1), "open shared device memory");
  return memory;
}

}  // namespace

std::string uuid(Device device) {
  require_device(device);
  cudaDeviceProp properties{};
  check(cudaGetDeviceProperties(&properties, device.index), "identify " + device.name());
  constexpr std::string_view digits = "0123456789abcdef";
  std::string text = "GPU";
  for (std::size_t i = 0; i < sizeof(properties.uuid.bytes); ++i) {
    const auto byte = static_cast<std::uint8_t>(properties.uuid.bytes[i]);
    if (i % 2 == 0 && i != 2 && i <= 10) text += '-';  // As nvidia-smi -L groups them.
    text += {digits[byte / 16], digits[byte % 16]};
  }
  return text;
}

std::size_t granularity(Device device) {
  const OnDevice on(device);
  const CUmemAllocationProp properties = shareable(device);
  std::size_t bytes = 0;
  check(driver().granularity(&bytes, &properties, CU_MEM_ALLOC_GRANULARITY_MINIMUM),
        "share this GPU's memory");
  return bytes;
}

Block create_shared(std::size_t bytes, Device device, Descriptor& shared) {
  const OnDevice on(device);
  const CUmemAllocationProp properties = shareable(device);
  Allocation allocation;
  check(driver().create(&allocation.handle, bytes, &properties, 0), "create shared device memory");
  Block memory = map(allocation, bytes, device);
  // The driver may hand out pages that held another client's data.
  check(cudaMemsetAsync(memory.get(), 0, bytes, cudaStreamPerThread), "clear device memory");
  check(cudaStreamSynchronize(cudaStreamPerThread), "clear device memory");
  int fd = -1;
  check(driver().export_handle(&fd, allocation.handle, properties.requestedHandleTypes, 0),
        "export device memory");
  shared = Descriptor(fd);
  return memory;
}

Block open_shared(const Descriptor& shared, std::size_t bytes, Device device) {
  const OnDevice on(device);
  Allocation allocation;
  auto* fd = reinterpret_cast<void*>(static_cast<std::intptr_t>(shared.get()));
  check(driver().import_handle(&allocation.handle, fd, CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR),
        "import the server's device memory");
  return map(allocation, bytes, device);
}

Block pin(const Block& memory, std::size_t bytes, Device device) {
  const OnDevice on(device);
  constexpr unsigned flags = cudaHostRegisterPortable | cudaHostRegisterMapped;
  if (cudaHostRegister(memory.get(), bytes, flags) != cudaSuccess) {
    cudaGetLastError();
    return memory;
  }
  // A deleter lives as long as weak references do, so it drops the mapping itself.
  return {memory.get(), [mapping = memory, device](std::byte* data) mutable {
            const OnDevice again(device);
            cudaHostUnregister(data);
            mapping.reset();
          }};
}

Block upload(Bytes bytes, Device device) {
  const OnDevice on(device);
  const std::string action = "copy a result to " + device.name();
  void* start = nullptr;
  check(cudaMalloc(&start, bytes.size()), action);
  Block memory(static_cast<std::byte*>(start), cudaFree);
  check(cudaMemcpyAsync(start, bytes.data(), bytes.size(), cudaMemcpyHostToDevice,
                        cudaStreamPerThread),
        action);
  check(cudaStreamSynchronize(cudaStreamPerThread), action);
  return memory;
}

std::shared_ptr<CUstream_st> make_stream(Device device) {
  const OnDevice on(device);
  cudaStream_t stream = nullptr;
  check(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking), "create a stream");
  return {stream, cudaStreamDestroy};
}

Fence fence(Device device, Stream stream) {
  const OnDevice on(device);
  if (cudaStreamQuery(stream) == cudaSuccess) return nullptr;
  cudaEvent_t event = nullptr;
  check(cudaEventCreateWithFlags(&event, cudaEventDisableTiming), "create an event");
  Fence made(event, [](cudaEvent_t held) {
    cudaEventSynchronize(held);
    cudaEventDestroy(held);
  });
  check(cudaEventRecord(event, stream), "record an event");
  return made;
}

bool passed(const Fence& fence) { return cudaEventQuery(fence.get()) != cudaErrorNotReady; }

}  // namespace pillarize::wire::gpu
