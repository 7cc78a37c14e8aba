#pragma once

#include <array>
#include <cstddef>
#include <memory>

namespace pillarize::cpu {

/// An uninitialised array that only grows, so pages that no job has needed are never touched.
template <typename T>
class Scratch {
 public:
  /// Room for `count` elements, from the start of a cache line. Growing loses what was there.
  T* reserve(std::size_t count) {
    if (count * sizeof(T) > bytes()) {
      const std::size_t lines = (count + count / 8) * sizeof(T) / sizeof(Line) + 1;
      memory_ = std::make_unique_for_overwrite<Line[]>(lines);
      lines_ = lines;
    }
    return reinterpret_cast<T*>(memory_.get());
  }

  [[nodiscard]] std::size_t bytes() const { return lines_ * sizeof(Line); }

 private:
  struct alignas(64) Line {
    std::array<std::byte, 64> bytes;
  };

  std::unique_ptr<Line[]> memory_;
  std::size_t lines_ = 0;
};

}  // namespace pillarize::cpu
