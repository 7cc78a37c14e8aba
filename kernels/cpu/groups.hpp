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

/// Placements in input order, with an array for each member.
struct Placements {
  std::uint32_t *points, *pillars, *slots;
  std::size_t size;

  /// Empty, in three arrays of `capacity` elements that start at `memory`.
  static Placements in(std::uint32_t* memory, std::size_t capacity) {
    return {memory, memory + capacity, memory + 2 * capacity, 0};
  }

  Placement operator[](std::size_t i) const { return {points[i], pillars[i], slots[i]}; }
  [[nodiscard]] Placements part(std::size_t first, std::size_t count) const {
    return {points + first, pillars + first, slots + first, count};
  }
};

/// One frame's points sorted into pillars, from which every output is written. Each pointer has
/// room for an element a point.
struct Groups {
  /// One for each of the frame's sources.
  std::span<PlainCloud> clouds;
  /// One for each kept point. Grouping needs room for `max_lanes` more.
  Placements placements;
  /// Each pillar's cell, and its number of kept points.
  std::uint64_t* keys;
  std::uint32_t* counts;
  /// Each point's pillar or -1, if there is to be a point map.
  std::int32_t* pillar_of_point;
  std::uint32_t pillars;
  Stats stats;
};

}  // namespace pillarize::cpu
