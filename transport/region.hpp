#pragma once

#include <cstddef>
#include <memory>

#include "pillarize/device.hpp"
#include "pillarize/memory.hpp"
#include "transport/descriptor.hpp"

namespace pillarize::transport {

/// A second, copy-on-write mapping of a host region, kept ready to take the shared one's place.
class PrivateMapping {
 public:
  PrivateMapping(const Descriptor& shared, std::size_t bytes);
  PrivateMapping(const PrivateMapping&) = delete;
  PrivateMapping& operator=(const PrivateMapping&) = delete;
  ~PrivateMapping();

  /// From now on, what this process writes at `shared_start` is seen by no other.
  void replace(std::byte* shared_start) noexcept;
  [[nodiscard]] bool has_replaced() const { return start_ == nullptr; }

 private:
  std::byte* start_;
  std::size_t bytes_;
};

/// Memory that two processes map. It lasts until both have dropped it.
struct Region {
  Block memory{};
  std::size_t bytes = 0;
  Device device{};
  /// Only in a host region from open_region().
  std::shared_ptr<PrivateMapping> private_mapping{};
};

/// Creates a region of zeros, and the descriptor that shares it. On a GPU, `bytes` is a multiple of
/// gpu::granularity(). Nobody can change its size afterwards. Throws ResourceExhausted.
Region create_region(std::size_t bytes, Device device, Descriptor& shared);

/// Frees a host region's pages at once, though another process maps it. It then reads as zeros.
void discard_pages(const Region& region);

/// Maps a region that another process created.
Region open_region(const Descriptor& shared, std::size_t bytes, Device device);

}  // namespace pillarize::transport
