#pragma once

#include <cstdint>

#include "pillarize/result.hpp"

namespace pillarize::cpu {

/// Where a kept point goes. `point` counts through the batch, and `pillar` through the frame.
struct Placement {
  std::uint32_t point;
  std::uint32_t pillar;
  std::uint32_t slot;
};

/// One frame's points sorted into pillars: what grouping hands to emitting. Each array has room
/// for an element a point.
struct Groups {
  /// One for each kept point, in input order. Grouping needs room for a vector more.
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
