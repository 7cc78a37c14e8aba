#pragma once

#include <cstdint>
#include <cstring>

#include "core/grid.hpp"
#include "core/portable.hpp"
#include "pillarize/spec.hpp"

// What survives when a cap is reached: whatever costs least. Rules 10 and 11 of the contract.

namespace pillarize {

/// Ties go to the pillar that appeared first.
PILLARIZE_PORTABLE std::uint32_t pillar_cost(KeepPillars policy, const Grid& grid, Cell cell) {
  if (policy != KeepPillars::nearest) return policy == KeepPillars::front ? ~cell.x : 0;
  const Point centre = grid.centre(cell);
  const float squared = centre.x * centre.x + centre.y * centre.y;
  // Floats that are not negative have the order of their bits.
  std::uint32_t bits = 0;
  memcpy(&bits, &squared, sizeof bits);
  return bits;
}

/// MurmurHash3's finalizer, which maps different values to different values.
PILLARIZE_PORTABLE std::uint32_t mix(std::uint32_t value) {
  value = (value ^ value >> 16U) * 0x85EBCA6BU;
  value = (value ^ value >> 13U) * 0xC2B2AE35U;
  return value ^ value >> 16U;
}

/// For KeepPoints::random. `number` counts the frame's points that are in use, so there are no
/// ties.
PILLARIZE_PORTABLE std::uint32_t point_cost(std::uint32_t number, std::uint32_t seed) {
  return mix(mix(number) ^ seed);
}

}  // namespace pillarize
