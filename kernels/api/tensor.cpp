#include "pillarize/tensor.hpp"

namespace pillarize {

std::size_t Tensor::size() const {
  std::size_t size = present() ? 1 : 0;
  for (const std::int64_t extent : shape) size *= extent;
  return size;
}

std::span<std::byte> Tensor::bytes() const {
  return {static_cast<std::byte*>(data), size() * size_of(type)};
}

}  // namespace pillarize
