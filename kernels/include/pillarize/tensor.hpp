#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <type_traits>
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

  /// The elements as `T`, or as any type of two bytes for float16. Throws InvalidArgument if `T`
  /// has another size, or takes floats for integers or integers for floats.
  template <typename T>
  [[nodiscard]] std::span<T> values() const {
    check_element(sizeof(T), std::is_floating_point_v<T>);
    return {static_cast<T*>(data), size()};
  }

  /// The check of values().
  void check_element(std::size_t bytes, bool is_float) const;
};

}  // namespace pillarize
