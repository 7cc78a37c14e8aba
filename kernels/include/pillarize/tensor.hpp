#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <vector>

#include "pillarize/device.hpp"
#include "pillarize/scalar.hpp"

namespace pillarize {

/// A packed array in C order. Copies share the memory, which lasts as long as any of them.
struct Tensor {
  void* data = nullptr;
  ScalarType type = ScalarType::float32;
  /// Empty for a tensor that the spec does not ask for.
  std::vector<std::int64_t> shape{};
  Device device{};
  /// Null in a view of the caller's own memory.
  std::shared_ptr<const void> owner{};

  [[nodiscard]] bool present() const { return !shape.empty(); }
  /// The number of elements.
  [[nodiscard]] std::size_t size() const;
  [[nodiscard]] std::span<std::byte> bytes() const;

  /// The elements as `T`, which must be the tensor's own type.
  template <typename T>
  [[nodiscard]] std::span<T> values() const {
    return {static_cast<T*>(data), bytes().size() / sizeof(T)};
  }
};

}  // namespace pillarize
