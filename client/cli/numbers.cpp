#include "numbers.hpp"

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <cstring>
#include <limits>

namespace pillarize::cli {
namespace {

constexpr float infinity = std::numeric_limits<float>::infinity();

template <typename Number>
Number load(const std::byte* at) {
  Number value;
  std::memcpy(&value, at, sizeof value);
  return value;
}

double from_half(std::uint16_t bits) {
  const int exponent = bits / 1024 % 32;
  const int fraction = bits % 1024;
  double size = std::ldexp(exponent == 0 ? fraction : 1024 + fraction, std::max(exponent, 1) - 25);
  if (exponent == 31) size = fraction == 0 ? infinity : std::nan("");
  return bits >= 0x8000 ? -size : size;
}

}  // namespace

double load_number(const std::byte* at, ScalarType type) {
  switch (type) {
    case ScalarType::int8:
      return load<std::int8_t>(at);
    case ScalarType::uint8:
      return load<std::uint8_t>(at);
    case ScalarType::int16:
      return load<std::int16_t>(at);
    case ScalarType::uint16:
      return load<std::uint16_t>(at);
    case ScalarType::int32:
      return load<std::int32_t>(at);
    case ScalarType::uint32:
      return load<std::uint32_t>(at);
    case ScalarType::int64:
      return load<std::int64_t>(at);
    case ScalarType::uint64:
      return load<std::uint64_t>(at);
    case ScalarType::float16:
      return from_half(load<std::uint16_t>(at));
    case ScalarType::float32:
      return load<float>(at);
    case ScalarType::float64:
      break;
  }
  return load<double>(at);
}

float round_to_half(float value) {
  if (!std::isfinite(value) || value == 0) return value;
  const float step = std::ldexp(1.0F, std::max(std::ilogb(value), -14) - 10);
  const float rounded = std::nearbyint(value / step) * step;
  return std::abs(rounded) > 65504 ? std::copysign(infinity, value) : rounded;
}

}  // namespace pillarize::cli
