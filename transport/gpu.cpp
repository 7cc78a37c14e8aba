#include "transport/gpu.hpp"

#include <cuda.h>
#include <cuda_runtime_api.h>

#include <cstdint>
#include <string_view>

#include "pillarize/cuda_support.hpp"

namespace pillarize::transport::gpu {
namespace {

using cuda::check;
using cuda::DeviceScope;

struct Driver {
  decltype(&cuMemGetAllocationGranularity) granularity =
      PILLARIZE_DRIVER(cuMemGetAllocationGranularity);
  decltype(&cuMemCreate) create = PILLARIZE_DRIVER(cuMemCreate);
  decltype(&cuMemRelease) release = PILLARIZE_DRIVER(cuMemRelease);
  decltype(&cuMemExportToShareableHandle) export_handle =
      PILLARIZE_DRIVER(cuMemExportToShareableHandle);
  decltype(&cuMemImportFromShareableHandle) import_handle =
      PILLARIZE_DRIVER(cuMemImportFromShareableHandle);
  decltype(&cuMemAddressReserve) reserve = PILLARIZE_DRIVER(cuMemAddressReserve);
  decltype(&cuMemAddressFree) free = PILLARIZE_DRIVER(cuMemAddressFree);
  decltype(&cuMemMap) map = PILLARIZE_DRIVER(cuMemMap);
  decltype(&cuMemUnmap) unmap = PILLARIZE_DRIVER(cuMemUnmap);
  decltype(&cuMemSetAccess) set_access = PILLARIZE_DRIVER(cuMemSetAccess);
};

const Driver& driver() {
  static const Driver functions;
  return functions;
}

/// A driver that cannot share memory counts as an unavailable device, so that callers do without.
void check(CUresult error, std::string_view doing) {
  try {
    cuda::check(error, doing);
  } catch (const DeviceLost&) {
    throw;
  } catch (const DeviceError& failure) {
    throw DeviceUnavailable(failure.what());
  }
}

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
  check(driver().reserve(&start, bytes, 0, 0, 0), "reserving device addresses");
  Block memory(reinterpret_cast<std::byte*>(start), [=](std::byte*) {
    cuda::clean_up(device.index, [&] {
      driver().unmap(start, bytes);
      driver().free(start, bytes);
    });
  });
  check(driver().map(start, bytes, 0, allocation.handle, 0), "mapping shared device memory");
  const CUmemAccessDesc access{.location = shareable(device).location,
                               .flags = CU_MEM_ACCESS_FLAGS_PROT_READWRITE};
  check(driver().set_access(start, bytes, &access, 1), "opening shared device memory");
  return memory;
}

}  // namespace

std::string uuid(Device device) {
  require_device(device);
  cudaDeviceProp properties{};
  check(cudaGetDeviceProperties(&properties, device.index), "identifying " + device.name());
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
  const DeviceScope scope(device.index);
  const CUmemAllocationProp properties = shareable(device);
  std::size_t bytes = 0;
  check(driver().granularity(&bytes, &properties, CU_MEM_ALLOC_GRANULARITY_MINIMUM),
        "sharing this GPU's memory");
  return bytes;
}

Block create_shared(std::size_t bytes, Device device, Descriptor& shared) {
  const DeviceScope scope(device.index);
  const CUmemAllocationProp properties = shareable(device);
  Allocation allocation;
  check(driver().create(&allocation.handle, bytes, &properties, 0),
        "creating shared device memory");
  Block memory = map(allocation, bytes, device);
  // The driver may hand out pages that held another client's data.
  check(cudaMemsetAsync(memory.get(), 0, bytes, cudaStreamPerThread), "clearing device memory");
  check(cudaStreamSynchronize(cudaStreamPerThread), "clearing device memory");
  int fd = -1;
  check(driver().export_handle(&fd, allocation.handle, properties.requestedHandleTypes, 0),
        "exporting device memory");
  shared = Descriptor(fd);
  return memory;
}

Block open_shared(const Descriptor& shared, std::size_t bytes, Device device) {
  const DeviceScope scope(device.index);
  Allocation allocation;
  auto* fd = reinterpret_cast<void*>(static_cast<std::intptr_t>(shared.get()));
  check(driver().import_handle(&allocation.handle, fd, CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR),
        "importing the server's device memory");
  return map(allocation, bytes, device);
}

Block pin(const Block& memory, std::size_t bytes, Device device) {
  const DeviceScope scope(device.index);
  constexpr unsigned flags = cudaHostRegisterPortable | cudaHostRegisterMapped;
  if (cudaHostRegister(memory.get(), bytes, flags) != cudaSuccess) {
    cudaGetLastError();
    return memory;
  }
  // A deleter lives as long as weak references do, so it drops the mapping itself.
  return {memory.get(), [mapping = memory, device](std::byte* data) mutable {
            cuda::clean_up(device.index, [&] { cudaHostUnregister(data); });
            mapping.reset();
          }};
}

Block upload(std::span<const std::byte> bytes, Device device) {
  const DeviceScope scope(device.index);
  const std::string doing = "copying a result to " + device.name();
  void* start = nullptr;
  check(cudaMalloc(&start, bytes.size()), doing);
  Block memory(static_cast<std::byte*>(start), cudaFree);
  check(cudaMemcpyAsync(start, bytes.data(), bytes.size(), cudaMemcpyHostToDevice,
                        cudaStreamPerThread),
        doing);
  check(cudaStreamSynchronize(cudaStreamPerThread), doing);
  return memory;
}

void copy_async(std::byte* to, std::span<const std::byte> from, Device device, Stream stream) {
  const DeviceScope scope(device.index);
  check(cudaMemcpyAsync(to, from.data(), from.size(), cudaMemcpyDefault, stream), "copying points");
}

void copy(std::byte* to, [[maybe_unused]] Device target, std::span<const std::byte> from,
          Device device) {
  const DeviceScope scope(device.index);
#if CUDART_VERSION >= 13000
  // A plain copy within a GPU runs as a kernel, and switching the GPU from the server's process to
  // this one and back takes longer than a frame. This asks for a copy engine instead, which
  // drivers before CUDA 13.1 ignore.
  if (target.is_cuda()) {
    void* destination = to;
    const void* source = from.data();
    std::size_t size = from.size();
    std::size_t first = 0;
    cudaMemcpyAttributes attributes{.srcAccessOrder = cudaMemcpySrcAccessOrderStream,
                                    .flags = cudaMemcpyFlagPreferOverlapWithCompute};
    check(cudaMemcpyBatchAsync(&destination, &source, &size, 1, &attributes, &first, 1,
                               cudaStreamPerThread),
          "copying points");
    return wait(device, cudaStreamPerThread);
  }
#endif
  copy_async(to, from, device, cudaStreamPerThread);
  wait(device, cudaStreamPerThread);
}

void wait(Device device, Stream stream) {
  const DeviceScope scope(device.index);
  check(cudaStreamSynchronize(stream), "copying points");
}

std::shared_ptr<CUstream_st> make_stream(Device device) {
  const DeviceScope scope(device.index);
  cudaStream_t stream = nullptr;
  check(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking), "creating a stream");
  return {stream, cudaStreamDestroy};
}

Fence fence(Device device, std::optional<Stream> stream) {
  const DeviceScope scope(device.index);
  if (!stream) check(cudaDeviceSynchronize(), "waiting for the readers of a result");
  if (!stream || cudaStreamQuery(*stream) == cudaSuccess) return nullptr;
  cudaEvent_t event = nullptr;
  check(cudaEventCreateWithFlags(&event, cudaEventDisableTiming), "creating an event");
  Fence made(event, [](cudaEvent_t held) {
    cudaEventSynchronize(held);
    cudaEventDestroy(held);
  });
  check(cudaEventRecord(event, *stream), "recording an event");
  return made;
}

bool is_done(const Fence& fence) { return cudaEventQuery(fence.get()) != cudaErrorNotReady; }

}  // namespace pillarize::transport::gpu
