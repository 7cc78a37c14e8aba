#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "pillarize/result.hpp"
#include "pillarize/spec.hpp"

namespace pillarize::cli {

/// Frame, z, y, x.
using CellKey = std::array<std::int64_t, 4>;

/// One side of a comparison, without the unused rows of a fixed shape.
struct Pillars {
  struct Row {
    /// Its place in the tensors.
    std::int64_t number;
    CellKey cell;
    std::optional<std::int64_t> points;
    /// Where its points start in packed values.
    std::int64_t first_point = 0;
  };

  std::vector<Row> rows;
  /// `voxels` or `features`: [P, points, channels], [P, channels] or absent, of any type.
  Tensor values;
  /// Whether they are [points, channels] instead, pillar after pillar.
  bool packed = false;
  bool are_features = false;
  /// For each frame, if known: they bound what the caps can explain.
  std::vector<Stats> stats;
};

struct Tolerance {
  double absolute = 0;
  bool any_order = false;
};

struct Comparison {
  /// The first difference in words, or empty if there is none.
  std::string difference;
  /// What would explain it.
  std::string hint;
  std::int64_t pillars_compared = 0;
  std::int64_t pillars_differing = 0;
  /// With any_order: full pillars, in which the two sides kept other points.
  std::int64_t full_pillars_excused = 0;
  /// With any_order: cells on one side only, in frames where both reached max_pillars.
  std::int64_t capped_cells_excused = 0;
  /// Among the values that were paired.
  double largest_difference = 0;
};

Comparison compare(const Pillars& ours, const Pillars& theirs, const ResolvedSpec& spec,
                   Tolerance tolerance);

}  // namespace pillarize::cli
