#include "numbers.hpp"

#include <cmath>
#include <cstdint>
#include <cstring>

namespace pillarize::cli {
namespace {

struct Half {
  std::uint16_t bits;

  explicit operator double() const {
    const unsigned exponent = bits / 1024 % 32;
    const unsigned fraction = bits % 1024;
    double size = (exponent == 0 ? 2 * fraction : 1024 + fraction) * 0x1p-25 * (1U << exponent);
    if (exponent == 31) size = fraction == 0 ? INFINITY : NAN;
    return bits >= 0x8000 ? -size : size;
  }
};

}  // namespace

void load_numbers(const std::byte* first, std::size_t step, ScalarType type,
                  std::span<double> numbers) {
  const auto load = [&](auto value) {
    for (std::size_t i = 0; i < numbers.size(); ++i) {
      std::memcpy(&value, first + i * step, sizeof value);
      numbers[i] = static_cast<double>(value);
    }
  };
  switch (type) {
    case ScalarType::int8:
      return load(std::int8_t{});
    case ScalarType::uint8:
      return load(std::uint8_t{});
    case ScalarType::int16:
      return load(std::int16_t{});
    case ScalarType::uint16:
      return load(std::uint16_t{});
    case ScalarType::int32:
      return load(std::int32_t{});
    case ScalarType::uint32:
      return load(std::uint32_t{});
    case ScalarType::int64:
      return load(std::int64_t{});
    case ScalarType::uint64:
      return load(std::uint64_t{});
    case ScalarType::float16:
      return load(Half{});
    case ScalarType::float32:
      return load(float{});
    case ScalarType::float64:
      return load(double{});
  }
}

}  // namespace pillarize::cli
