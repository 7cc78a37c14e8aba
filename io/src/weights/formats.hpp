#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <span>
#include <string_view>
#include <vector>

#include "pillarize/io/weights.hpp"
#include "pillarize/scalar.hpp"

namespace pillarize::io {

/// For messages about what is refused.
inline constexpr std::string_view rule =
    "an encoder that pillarize can run: one to three layers of a matrix, a BatchNorm, a ReLU and "
    "the maximum over the pillar";

Encoder from_onnx(const Bytes& file, const std::filesystem::path& path);
Encoder from_safetensors(const Bytes& file, const WeightOptions& options);

/// How a file stores each number.
struct Element {
  ScalarType type;
  /// The uint16 is the top half of a float32.
  bool bfloat16 = false;
};

/// The number of elements. Throws InvalidArgument if it is more than an encoder's matrix can have.
std::size_t checked_size(std::span<const std::int64_t> shape);

/// Throws InvalidArgument unless `bytes` are as many as the shape says.
Weights decode(std::vector<std::int64_t> shape, Element element, std::span<const std::byte> bytes);

inline std::vector<float> to_floats(const Weights& array) {
  return {array.values.begin(), array.values.end()};
}

}  // namespace pillarize::io
