#include "pillarize/memory.hpp"

#include <sys/mman.h>

#include <algorithm>
#include <bit>
#include <cstdlib>
#include <list>
#include <mutex>
#include <new>
#include <utility>

#include "core/text.hpp"
#include "cuda/cuda.hpp"
#include "pillarize/limits.hpp"

namespace pillarize {
namespace {

constexpr std::size_t huge_page = std::size_t{2} << 20U;

/// Four sizes to each doubling, so that results of similar size take each other's blocks.
std::size_t size_class(std::size_t bytes) {
  return round_up(std::max<std::size_t>(bytes, 1),
                  std::max<std::size_t>(std::bit_floor(bytes) / 4, 1024));
}

std::byte* allocate_host(std::size_t bytes) {
  const bool large = bytes >= huge_page;
  void* memory = nullptr;
  if (posix_memalign(&memory, large ? huge_page : 256, bytes) != 0) {
    throw ResourceExhausted(concat("out of host memory for ", bytes, " bytes"));
  }
  // A hint: rows are written all over the block, and first use faults in far fewer pages.
  if (large) madvise(memory, bytes, MADV_HUGEPAGE);
  return static_cast<std::byte*>(memory);
}

}  // namespace

Block heap_block(std::size_t bytes) {
  constexpr std::align_val_t alignment{256};
  return {static_cast<std::byte*>(operator new(bytes, alignment)),
          [](std::byte* memory) { operator delete(memory, alignment); }};
}

class Pool::State {
 public:
  struct Piece {
    std::byte* memory;
    std::size_t bytes;
  };

  State(Kind kind, Device device, std::size_t idle_limit)
      : kind_(kind), device_(device), idle_limit_(idle_limit) {}
  State(const State&) = delete;
  State& operator=(const State&) = delete;
  ~State() { trim(0, 0); }

  Piece take(std::size_t bytes) {
    const std::scoped_lock lock(mutex_);
    // The latest block that fits is the likeliest to be in the cache.
    const auto found = std::ranges::find_if(idle_, [&](const Piece& piece) {
      return piece.bytes >= bytes && piece.bytes / 3 <= bytes;
    });
    if (found != idle_.end()) {
      const Piece piece = *found;
      idle_.erase(found);
      idle_bytes_ -= piece.bytes;
      return piece;
    }
    try {
      return allocate(bytes);
    } catch (const ResourceExhausted&) {
      trim(0, 0);
      return allocate(bytes);
    }
  }

  void give_back(Piece piece) {
    const std::scoped_lock lock(mutex_);
    idle_.push_front(piece);
    idle_bytes_ += piece.bytes;
    trim(idle_limit_, 1);
  }

  std::size_t bytes_held() {
    const std::scoped_lock lock(mutex_);
    return bytes_held_;
  }

 private:
  static constexpr std::size_t max_idle_blocks = 1024;

  Piece allocate(std::size_t bytes) {
    std::byte* memory =
        kind_ == Kind::host ? allocate_host(bytes) : cuda::allocate(kind_, device_.index, bytes);
    bytes_held_ += bytes;
    return {memory, bytes};
  }

  /// Frees the blocks that have been idle longest.
  void trim(std::size_t bytes, std::size_t blocks) {
    while ((idle_bytes_ > bytes && idle_.size() > blocks) || idle_.size() > max_idle_blocks) {
      const Piece piece = idle_.back();
      idle_.pop_back();
      idle_bytes_ -= piece.bytes;
      bytes_held_ -= piece.bytes;
      if (kind_ == Kind::host) {
        std::free(piece.memory);
      } else {
        cuda::release(kind_, device_.index, piece.memory);
      }
    }
  }

  Kind kind_;
  Device device_;
  std::size_t idle_limit_;
  std::mutex mutex_;
  std::list<Piece> idle_;
  std::size_t idle_bytes_ = 0;
  std::size_t bytes_held_ = 0;
};

Pool::Pool(Kind kind, Device device, std::size_t idle_bytes)
    : state_(std::make_shared<State>(kind, device, idle_bytes)) {}

Block Pool::operator()(std::size_t bytes) const {
  if (bytes > 2 * limits::output_bytes) {
    throw ResourceExhausted(concat("no block can hold ", bytes, " bytes"));
  }
  const State::Piece piece = state_->take(size_class(bytes));
  return {piece.memory, [state = state_, piece](std::byte*) { state->give_back(piece); }};
}

std::size_t Pool::bytes_held() const { return state_->bytes_held(); }

}  // namespace pillarize
