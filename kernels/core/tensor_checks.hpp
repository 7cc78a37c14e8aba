#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "core/text.hpp"
#include "pillarize/tensor.hpp"

namespace pillarize {

inline std::string describe(const Tensor& tensor) {
  return concat("[", join(tensor.shape), "] ", name_of(tensor.type), " on ", tensor.device.name());
}

/// Refuses a caller's tensor unless it has memory, and the shape, type and device of `wanted`.
inline void check_tensor(std::string_view name, const Tensor& tensor, const Tensor& wanted) {
  if (tensor.shape != wanted.shape || tensor.type != wanted.type ||
      tensor.device != wanted.device) {
    refuse(name, " must be ", describe(wanted), ", not ", describe(tensor));
  }
  if (tensor.size() != 0 &&
      (tensor.data == nullptr ||
       reinterpret_cast<std::uintptr_t>(tensor.data) % size_of(tensor.type))) {
    refuse(name, " is null, or not aligned for ", name_of(tensor.type));
  }
}

}  // namespace pillarize
