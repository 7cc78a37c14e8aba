#include "client/cpp/blank.hpp"

#include <algorithm>
#include <cstring>
#include <utility>

#include "proto/cores.hpp"

namespace pillarize::sdk {
namespace {

/// About what one core can clear while a scan crosses the fastest network.
constexpr std::size_t bytes_per_thread = std::size_t{12} << 20U;

/// Below this, padding that is written in the cache as the points arrive costs no more.
constexpr std::size_t least_bytes = std::size_t{8} << 20U;

/// The caller and gRPC need the others.
std::size_t spare_threads() {
  static const auto count = static_cast<std::size_t>(std::clamp(wire::cores() / 2 - 1, 0, 4));
  return count;
}

}  // namespace

bool Blank::pays(std::size_t bytes) { return bytes >= least_bytes && spare_threads() > 0; }

Blank::Blank(Allocator allocator, std::size_t bytes)
    : allocator_(std::move(allocator)), bytes_(bytes), block_(allocator_(bytes)) {
  const std::size_t wanted = std::min(bytes / bytes_per_thread + 1, spare_threads());
  const std::size_t part = bytes / std::max<std::size_t>(wanted, 1) + 1;
  for (std::size_t done = 0; done < bytes; done += part) {
    // The default policy leaves the work to take() if no thread can be started.
    parts_.push_back(std::async([start = block_.get() + done, size = std::min(part, bytes - done)] {
      std::memset(start, 0, size);
    }));
  }
}

Block Blank::take(std::size_t bytes) {
  for (std::future<void>& part : parts_) part.get();
  if (bytes > bytes_) {
    block_ = allocator_(bytes);
    std::memset(block_.get(), 0, bytes);
  }
  return std::move(block_);
}

}  // namespace pillarize::sdk
