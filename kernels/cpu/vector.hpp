#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <string_view>

#include "core/grid.hpp"

/// The loops that run in vector registers. Highway picks the instruction set at run time.
namespace pillarize::cpu {

/// Points are indexed this many at a time, so that each step finds the last one's work in L1.
inline constexpr std::uint32_t chunk_points = 512;
/// The most lanes in a vector, by which loads and stores may overrun.
inline constexpr std::uint32_t most_lanes = 16;

/// The points of a chunk that are inside the grid, in order, and why others are not.
struct Hits {
  using Column = std::array<std::uint32_t, chunk_points + most_lanes>;

  Column point;
  /// On a grid with narrow keys, the first column holds the keys. Otherwise they hold x, y and z.
  std::array<Column, 3> cell;
  std::uint32_t count;
  std::uint32_t non_finite;
  std::uint32_t too_close;
};

inline bool has_narrow_keys(const Grid& grid) { return grid.key_bits < 32; }

/// Indexes `count` points of four floats each, which must be readable up to a multiple of
/// `most_lanes`, and numbers them from `first`.
void locate(const Grid& grid, const float* points, std::uint32_t count, std::uint32_t first,
            float min_range, Hits& hits);

/// Rounds to float16, saturating. Both arrays must reach to a multiple of `most_lanes`.
void to_half(const float* values, std::size_t count, std::uint16_t* halves);

std::string_view instruction_set();

}  // namespace pillarize::cpu
