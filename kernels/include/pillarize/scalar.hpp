#pragma once

#include <cstddef>
#include <cstdint>
#include <string_view>

namespace pillarize {

/// A little-endian number. Values 1 to 8 are those of ROS 2's PointField and of PCL.
enum class ScalarType : std::uint8_t {
  int8 = 1,
  uint8 = 2,
  int16 = 3,
  uint16 = 4,
  int32 = 5,
  uint32 = 6,
  float32 = 7,
  float64 = 8,
  int64 = 9,
  uint64 = 10,
  float16 = 11,
};

/// Bytes in one value. Throws InvalidArgument for a number that is no ScalarType.
std::size_t size_of(ScalarType type);

/// NumPy's name for the type, such as "float32".
std::string_view name_of(ScalarType type);

}  // namespace pillarize
