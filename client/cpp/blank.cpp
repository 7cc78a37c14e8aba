#include "client/cpp/blank.hpp"

#include <cstring>
#include <utility>

namespace pillarize::sdk {
namespace {

/// About what one core can clear while a scan crosses the fastest network.
constexpr std::size_t bytes_per_thread = std::size_t{12} << 20U;

/// Below this, padding that is written in the cache as the points arrive costs no more.
constexpr std::size_t least_bytes = std::size_t{8} << 20U;

}  // namespace

bool Blank::pays(std::size_t bytes) { return bytes >= least_bytes && wire::spare_threads() > 0; }

Blank::Blank(Allocator allocator, std::size_t bytes)
    : allocator_(std::move(allocator)),
      bytes_(bytes),
      block_(allocator_(bytes)),
      clearing_(bytes, bytes_per_thread,
                [start = block_.get()](std::size_t offset, std::size_t size) {
                  std::memset(start + offset, 0, size);
                }) {}

Block Blank::take(std::size_t bytes) {
  clearing_.finish();
  if (bytes > bytes_) {
    block_ = allocator_(bytes);
    std::memset(block_.get(), 0, bytes);
  }
  return std::move(block_);
}

}  // namespace pillarize::sdk
