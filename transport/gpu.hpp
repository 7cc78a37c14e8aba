#pragma once

#include <cstddef>
#include <memory>
#include <optional>
#include <span>
#include <string>

#include "pillarize/device.hpp"
#include "pillarize/memory.hpp"
#include "transport/descriptor.hpp"

struct CUevent_st;

/// What the transports need of CUDA. Each call leaves the thread's current context as it was, and
/// throws ResourceExhausted or a DeviceError. `device` is always a GPU.
namespace pillarize::transport::gpu {

/// The same text in every process that sees this GPU, whatever its number there.
std::string uuid(Device device);

/// The size of shared device memory is a multiple of this.
std::size_t granularity(Device device);

/// Zeroed device memory, and the descriptor by which another process can map it.
Block create_shared(std::size_t bytes, Device device, Descriptor& shared);
Block open_shared(const Descriptor& shared, std::size_t bytes, Device device);

/// The same host memory, pinned while the returned block lives, where the platform can do that.
Block pin(const Block& memory, std::size_t bytes, Device device);

/// A finished copy of host bytes in fresh device memory. Dropping it waits for the device.
Block upload(std::span<const std::byte> bytes, Device device);

/// Queues a copy from `device`'s memory.
void copy_async(std::byte* to, std::span<const std::byte> from, Device device, Stream stream);

/// A finished copy from `device`'s memory to `target`'s, which is the host or the same GPU.
void copy(std::byte* to, Device target, std::span<const std::byte> from, Device device);

void wait(Device device, Stream stream);

/// A stream that does not wait for the default one.
std::shared_ptr<CUstream_st> make_stream(Device device);

/// An event that marks queued work. Dropping it waits for that work.
using Fence = std::shared_ptr<CUevent_st>;

/// Null if `stream` is idle. Without a stream, it waits for the whole GPU and returns null.
Fence fence(Device device, std::optional<Stream> stream);
bool is_done(const Fence& fence);

}  // namespace pillarize::transport::gpu
