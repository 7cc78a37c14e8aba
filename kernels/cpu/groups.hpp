#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

#include "pillarize/result.hpp"

namespace pillarize::cpu {

/// Points whose first floats are the spec's fields.
struct PlainCloud {
  const float* rows;
  /// Floats from one point to the next.
  std::size_t pitch;
  /// The points in use in the frame's earlier clouds, and in this one.
  std::uint32_t first_point;
  std::uint32_t points;

  [[nodiscard]] const float* point(std::uint32_t index) const { return rows + index * pitch; }
};

/// Where a kept point goes. `point` and `pillar` count through the frame.
struct Placement {
  std::uint32_t point;
  std::uint32_t pillar;
  std::uint32_t slot;
};

/// One frame's points sorted into pillars, from which every output is written. Each pointer has
/// room for an element a point.
struct Groups {
  /// One for each of the frame's sources.
  std::span<PlainCloud> clouds;
  /// One for each kept point, in input order. It needs `max_lanes` spare elements.
  Placement* placements;
  /// Each pillar's cell, and its number of kept points.
  std::uint64_t* keys;
  std::uint32_t* counts;
  /// Each point's pillar or -1, if there is to be a point map.
  std::int32_t* pillar_of_point;
  std::uint32_t pillars;
  Stats stats;
};

}  // namespace pillarize::cpu
