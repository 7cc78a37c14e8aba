#pragma once

#include <cstdint>

#include "core/source.hpp"

// Sensors use names like `timestamp` for clock readings, and configs for a point's age. A sample of
// the values tells the two apart.
namespace pillarize {

inline constexpr std::uint32_t lag_samples = 16;

/// One of the `lag_samples` lags that are spread evenly over a cloud.
PILLARIZE_PORTABLE float sample_lag(const Source& source, const FieldSource& field,
                                    std::uint32_t sample) {
  const std::uint64_t points = source.used_points();
  if (points == 0) return 0;
  const auto index = static_cast<std::uint32_t>((points - 1) * sample / (lag_samples - 1));
  return read_field(source.point(index), field, 0, source.aligned);
}

}  // namespace pillarize
