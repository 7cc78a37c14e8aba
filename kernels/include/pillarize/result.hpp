#pragma once

#include <array>
#include <cstdint>
#include <string_view>
#include <utility>
#include <vector>

#include "pillarize/spec.hpp"
#include "pillarize/tensor.hpp"

namespace pillarize {

/// Where one frame's points went. `points` is the sum of the six counts after it, and a dropped
/// point counts under its first cause, in this order.
struct Stats {
  std::int64_t points = 0;
  std::int64_t kept = 0;
  std::int64_t non_finite = 0;
  std::int64_t too_close = 0;
  std::int64_t out_of_range = 0;
  std::int64_t over_max_pillars = 0;
  std::int64_t over_max_points = 0;
  /// Occupied cells, before `max_pillars` applies.
  std::int64_t pillars_found = 0;

  bool operator==(const Stats&) const = default;
};

/// Each count by name, for code that prints, stores or sends them all.
inline constexpr std::array<std::pair<std::string_view, std::int64_t Stats::*>, 8> stats_members{{
    {"points", &Stats::points},
    {"kept", &Stats::kept},
    {"non_finite", &Stats::non_finite},
    {"too_close", &Stats::too_close},
    {"out_of_range", &Stats::out_of_range},
    {"over_max_pillars", &Stats::over_max_pillars},
    {"over_max_points", &Stats::over_max_points},
    {"pillars_found", &Stats::pillars_found},
}};

/// The tensors of one batch, with its frames' rows one after another. No later call changes them.
struct Result {
  /// [P, max_points, channels]; [P, channels] in the mean layout; [kept, channels] if packed.
  /// Absent in the dynamic layout, and beside an encoder unless packed.
  Tensor voxels;
  /// [P, 4] int32: frame, z, y, x.
  Tensor coords;
  /// [P] int32.
  Tensor num_points;
  /// [frames] int32.
  Tensor num_pillars;
  /// [N] int32: each point's row of `coords`, or -1. Present with `point_map`.
  Tensor point_to_pillar;
  /// [P, C], with an encoder.
  Tensor features;
  /// [frames, C, ny, nx] or [frames, ny, nx, C], with an encoder, on request.
  Tensor canvas;
  GridSize grid_size{};
  std::vector<Stats> stats;
};

/// Each tensor by its public name.
inline constexpr std::array<std::pair<std::string_view, Tensor Result::*>, 7> result_tensors{{
    {"voxels", &Result::voxels},
    {"coords", &Result::coords},
    {"num_points", &Result::num_points},
    {"num_pillars", &Result::num_pillars},
    {"point_to_pillar", &Result::point_to_pillar},
    {"features", &Result::features},
    {"canvas", &Result::canvas},
}};

}  // namespace pillarize
