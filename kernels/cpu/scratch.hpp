#pragma once

#include <cstddef>
#include <memory>

namespace pillarize::cpu {

/// An uninitialised array that only grows, so pages that no job has needed are never touched.
template <typename T>
class Scratch {
 public:
  /// Room for `count` elements. Growing loses what was there.
  T* reserve(std::size_t count) {
    if (count > capacity_) {
      const std::size_t capacity = count + count / 8;
      elements_ = std::make_unique_for_overwrite<T[]>(capacity);
      capacity_ = capacity;
    }
    return elements_.get();
  }

  [[nodiscard]] std::size_t bytes() const { return capacity_ * sizeof(T); }

 private:
  std::unique_ptr<T[]> elements_;
  std::size_t capacity_ = 0;
};

}  // namespace pillarize::cpu
