#pragma once

#include <array>
#include <cmath>
#include <cstdint>
#include <string_view>

#include "core/grid.hpp"
#include "core/portable.hpp"

namespace pillarize {

/// A point's *planes* are its fields followed by these, and each channel is a copy of one plane.
inline constexpr std::array<std::string_view, 8> derived_names{
    "dm_x", "dm_y", "dm_z", "dc_x", "dc_y", "dc_z", "distance", "dc_distance"};
inline constexpr std::uint32_t derived_planes = derived_names.size();
/// Derived planes before the first of these need the mean, and those from the second on a root.
inline constexpr std::uint32_t first_centre_plane = 3;
inline constexpr std::uint32_t first_distance_plane = 6;

/// The largest finite float16, at which that output saturates.
inline constexpr float half_max = 65504.0F;
/// The bits that every NaN becomes in float16.
inline constexpr std::uint16_t half_nan = 0x7FFF;

PILLARIZE_PORTABLE float norm(Point p) { return sqrtf((p.x * p.x + p.y * p.y) + p.z * p.z); }

/// `sum` adds the kept points in slot order, starting from +0.0.
PILLARIZE_PORTABLE float mean_of(float sum, std::uint32_t count) {
  return sum / static_cast<float>(count);
}

/// Writes the derived planes, `stride` floats apart, in the order of `derived_names`.
PILLARIZE_PORTABLE void derive(Point point, Point mean, Point centre, bool with_distances,
                               float* planes, std::uint32_t stride) {
  const Point from_centre{point.x - centre.x, point.y - centre.y, point.z - centre.z};
  planes[0 * stride] = point.x - mean.x;
  planes[1 * stride] = point.y - mean.y;
  planes[2 * stride] = point.z - mean.z;
  planes[3 * stride] = from_centre.x;
  planes[4 * stride] = from_centre.y;
  planes[5 * stride] = from_centre.z;
  if (with_distances) {
    planes[6 * stride] = norm(point);
    planes[7 * stride] = norm(from_centre);
  }
}

}  // namespace pillarize
