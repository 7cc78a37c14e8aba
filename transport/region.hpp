#pragma once

#include <cstddef>

#include "pillarize/device.hpp"
#include "pillarize/memory.hpp"
#include "transport/descriptor.hpp"

namespace pillarize::transport {

/// Memory that two processes map. It lasts until both have dropped it.
struct Region {
  Block memory{};
  std::size_t bytes = 0;
  Device device{};
};

/// Creates a region of zeros, and the descriptor that shares it. On a GPU, `bytes` is a multiple of
/// gpu::granularity(). Nobody can change its size afterwards. Throws ResourceExhausted.
Region create_region(std::size_t bytes, Device device, Descriptor& shared);

/// Maps a region that another process created.
Region open_region(const Descriptor& shared, std::size_t bytes, Device device);

}  // namespace pillarize::transport
