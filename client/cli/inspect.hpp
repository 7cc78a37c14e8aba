#pragma once

#include <array>
#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "advice.hpp"
#include "pillarize/scalar.hpp"

namespace pillarize::cli {

/// One field over a whole cloud, as the file holds it.
struct FieldSummary {
  std::string name;
  ScalarType type;
  /// Of the finite values; NaN if there are none.
  double min;
  double max;
  std::int64_t non_finite = 0;
};

struct CloudSummary {
  std::int64_t points;
  double time_lag;
  std::vector<FieldSummary> fields;
};

/// How a spec fits a frame.
struct Fit {
  Stats stats;
  std::int64_t pillars = 0;
  /// Finite points off the grid along x, y and z. One point may count in several.
  std::array<std::int64_t, 3> outside{};
  /// Pillars with more points than max_points.
  std::int64_t overflowing = 0;
  /// The share of the pillars' slots that hold a point.
  double fill = 0;
  /// Points in an occupied cell, before the caps.
  std::int32_t median_points = 0;
  std::int32_t p99_points = 0;
  std::int32_t most_points = 0;
  std::vector<Advice> advice{};

  [[nodiscard]] std::int64_t in_range() const {
    return stats.kept + stats.over_max_pillars + stats.over_max_points;
  }
};

struct Inspection {
  std::filesystem::path input;
  std::vector<CloudSummary> clouds{};
  std::optional<Fit> fit{};
};

}  // namespace pillarize::cli
