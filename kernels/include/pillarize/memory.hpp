#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>

#include "pillarize/device.hpp"

namespace pillarize {

/// Memory that goes back to where it came from when the last copy is dropped.
using Block = std::shared_ptr<std::byte>;

/// Returns at least that many bytes, aligned to 256, or throws.
using Allocator = std::function<Block(std::size_t bytes)>;

constexpr std::size_t round_up(std::size_t value, std::size_t step) {
  return (value + step - 1) / step * step;
}

/// An Allocator of host memory of exactly that size and in no pool, for what may be kept long.
Block heap_block(std::size_t bytes);

/// Recycles blocks, because fresh pages cost more than voxelizing into them. Copies share one
/// pool, any thread may use it, and its blocks may outlive it.
class Pool {
 public:
  enum class Kind : std::uint8_t { host, pinned, device };

  /// `device` is the GPU for pinned and device memory. Unused blocks are kept up to `idle_bytes`
  /// in all, and the latest of them whatever its size.
  explicit Pool(Kind kind = Kind::host, Device device = {}, std::size_t idle_bytes = 256U << 20U);

  /// An uninitialised block, aligned to 256. Throws ResourceExhausted.
  Block operator()(std::size_t bytes) const;

  /// Bytes in use and idle.
  [[nodiscard]] std::size_t bytes_held() const;

 private:
  class State;
  std::shared_ptr<State> state_;
};

}  // namespace pillarize
