#include "pillarize/tensor.hpp"

#include "core/text.hpp"

namespace pillarize {

std::size_t Tensor::size() const {
  std::size_t size = present() ? 1 : 0;
  for (const std::int64_t extent : shape) size *= extent;
  return size;
}

std::span<std::byte> Tensor::bytes() const {
  return {static_cast<std::byte*>(data), size() * size_of(type)};
}

void Tensor::check_element(std::size_t bytes, bool is_float) const {
  const bool holds_floats = type == ScalarType::float32 || type == ScalarType::float64;
  if (present() &&
      (bytes != size_of(type) || (is_float != holds_floats && type != ScalarType::float16))) {
    refuse("a ", name_of(type), " tensor cannot be read as ", 8 * bytes,
           is_float ? "-bit floats" : "-bit integers");
  }
}

}  // namespace pillarize
