#include "pillarize/tensor.hpp"

#include <functional>
#include <numeric>

namespace pillarize {

std::size_t Tensor::size() const {
  return present() ? std::accumulate(shape.begin(), shape.end(), std::size_t{1}, std::multiplies{})
                   : 0;
}

std::span<std::byte> Tensor::bytes() const {
  return {static_cast<std::byte*>(data), size() * size_of(type)};
}

}  // namespace pillarize
