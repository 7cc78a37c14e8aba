#pragma once

#include <cfloat>
#include <cmath>
#include <cstdint>

#include "core/portable.hpp"

namespace pillarize {

/// Without a branch, which would keep a loop from being vectorised.
PILLARIZE_PORTABLE bool both(bool a, bool b) { return static_cast<int>(a) & static_cast<int>(b); }

#include "core/index_formula.inl"

struct Point {
  float x, y, z;
};

PILLARIZE_PORTABLE bool is_finite(Point point) {
  return both(fabsf(point.x) <= FLT_MAX,
              both(fabsf(point.y) <= FLT_MAX, fabsf(point.z) <= FLT_MAX));
}

struct Cell {
  std::uint32_t x, y, z;
};

struct Axis {
  float min;
  float size;
  float cells;
  /// fl(size / 2 + min), from the unrounded doubles.
  float first_centre;

  PILLARIZE_PORTABLE float centre(std::uint32_t index) const {
    return static_cast<float>(index) * size + first_centre;
  }
};

/// What becomes of a point before the caps apply.
enum class Fate : std::uint8_t { non_finite, too_close, out_of_range, inside };

struct Grid {
  Axis x, y, z;
  /// A cell's key is its indices side by side, x in the lowest bits.
  std::uint32_t y_shift, z_shift, key_bits;
  bool clip_z;
  /// Random, so that nobody can choose points whose cells collide. It decides no value.
  std::uint64_t hash_seed;

  /// `cell` is all zeros unless the point is inside. No step branches on the point.
  PILLARIZE_PORTABLE Fate locate(Point point, bool too_close, Cell& cell) const {
    const float qx = quotient(point.x, x.min, x.size);
    const float qy = quotient(point.y, y.min, y.size);
    // The product is NaN unless z is finite.
    const float qz = clip_z ? quotient(point.z, z.min, z.size) : point.z * 0.0F;
    const bool inside = both(both(within(qx, 0.0F, x.cells), within(qy, 0.0F, y.cells)),
                             both(within(qz, 0.0F, z.cells), !too_close));
    cell = {static_cast<std::uint32_t>(inside ? qx : 0),
            static_cast<std::uint32_t>(inside ? qy : 0),
            static_cast<std::uint32_t>(inside ? qz : 0)};
    const Fate if_finite = too_close ? Fate::too_close : Fate::out_of_range;
    return inside ? Fate::inside : is_finite(point) ? if_finite : Fate::non_finite;
  }

  template <typename Key = std::uint64_t>
  PILLARIZE_PORTABLE Key key(Cell cell) const {
    return cell.x | Key{cell.y} << y_shift | Key{cell.z} << z_shift;
  }

  /// Bits above `key_bits` are ignored.
  PILLARIZE_PORTABLE Cell cell(std::uint64_t key) const {
    return {static_cast<std::uint32_t>(key) & ((1U << y_shift) - 1),
            static_cast<std::uint32_t>(key >> y_shift) & ((1U << (z_shift - y_shift)) - 1),
            static_cast<std::uint32_t>(key >> z_shift) & ((1U << (key_bits - z_shift)) - 1)};
  }

  /// Where a key starts its search in a hashed table of `slots` slots.
  PILLARIZE_PORTABLE std::uint32_t home_slot(std::uint64_t of_key, std::uint32_t slots) const {
    std::uint64_t mixed = (of_key ^ hash_seed) * 0x9E3779B97F4A7C15U;
    // One multiplication leaves the regular strides of a grid in clusters.
    mixed = (mixed ^ mixed >> 32U) * 0xD6E8FEB86659FD93U;
    return static_cast<std::uint32_t>((mixed >> 32U) * slots >> 32U);
  }

  PILLARIZE_PORTABLE Point centre(Cell cell) const {
    return {x.centre(cell.x), y.centre(cell.y), z.centre(cell.z)};
  }
};

}  // namespace pillarize
