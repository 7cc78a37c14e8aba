#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <span>
#include <string_view>

#include "core/plan.hpp"
#include "cpu/groups.hpp"

/// The loops that run in vector registers. Highway picks the instruction set at run time.
namespace pillarize::cpu {

/// Points are indexed this many at a time, so that each step finds the last one's work in L1.
inline constexpr std::uint32_t chunk_points = 512;
/// Lanes in the widest vector. Loads and stores may run this far past an array's last element.
inline constexpr std::uint32_t max_lanes = 16;

/// The points of a chunk that are inside the grid, in order, and counts of those dropped.
struct Hits {
  using Column = std::array<std::uint32_t, chunk_points + max_lanes>;

  Column point;
  /// On a grid with narrow keys, the first column holds the keys. Otherwise they hold x, y and z.
  std::array<Column, 3> cell;
  std::uint32_t count;
  std::uint32_t non_finite;
  std::uint32_t too_close;
};

/// Whether keys fit in 31 bits, and each index in a float's fraction.
inline bool has_narrow_keys(const Grid& grid) {
  return grid.key_bits < 32 && std::max({grid.x.cells, grid.y.cells, grid.z.cells}) <= 0x1p23F;
}

/// Indexes `count` points, `pitch` floats apart, and numbers them from `first`. Four floats of
/// each are read, up to a multiple of `max_lanes` points.
void locate(const Grid& grid, const float* points, std::size_t pitch, std::uint32_t count,
            std::uint32_t first, float min_range, Hits& hits);

/// Consecutive hits in one cell, which share a table look-up. No run spans two vectors.
struct Runs {
  /// Each run's first hit, and then the number of hits.
  Hits::Column start;
  /// The run's pillar, and the slot of its first hit.
  Hits::Column pillar, slot;
  std::uint32_t count;
  /// For each vector of hits, a bit for each that starts a run.
  std::array<std::uint16_t, chunk_points> start_bits;
};

/// Sets the starts of the runs.
void find_runs(const Grid& grid, const Hits& hits, Runs& runs);

struct Caps {
  std::uint32_t points, pillars;
};

/// Appends a placement for each hit within the caps, and leaves every hit's pillar in `pillars`.
void place_runs(Caps caps, const Hits& hits, const Runs& runs, Hits::Column& pillars,
                Placements& placements);

/// The greatest of some values below 2^31, or 0.
std::uint32_t greatest(std::span<const std::uint32_t> values);

/// Each point's point_cost(). Both arrays must reach to a multiple of `max_lanes`.
void find_point_costs(const std::uint32_t* points, std::size_t count, std::uint32_t seed,
                      std::uint32_t* costs);

/// A value that exactly `count` of the costs do not exceed, or else the cost that is tied there.
/// It bisects, in at most 32 passes, and reads up to `max_lanes` past the end.
std::uint32_t find_cutoff(std::span<const std::uint32_t> costs, std::size_t count);

/// Rounds to float16, saturating. Both arrays must reach to a multiple of `max_lanes`.
void to_half(const float* values, std::size_t count, std::uint16_t* halves);

/// Copies without first reading the destination into the cache, as ordinary stores do.
void copy_past_cache(std::span<const std::byte> from, std::byte* to);

/// The instruction set in use, such as "AVX-512".
std::string_view instruction_set();

}  // namespace pillarize::cpu
