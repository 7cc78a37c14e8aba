#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include "pillarize/cloud.hpp"
#include "pillarize/result.hpp"
#include "pillarize/spec.hpp"

namespace pillarize::cli {

/// A frame's points as the voxelizer sees them: a value for each of the spec's fields.
class Points {
 public:
  Points(const ResolvedSpec& spec, const Frame& frame);

  [[nodiscard]] std::size_t size() const { return values_.size() / width_; }
  const float* operator[](std::size_t point) const { return &values_[point * width_]; }

 private:
  std::size_t width_;
  std::vector<float> values_;
};

/// What becomes of each point and each occupied cell of a frame, by the library's own account.
struct Survey {
  struct Cell {
    /// x, y, z.
    std::array<std::int32_t, 3> index;
    /// All that fall in it, before max_points applies.
    std::int32_t points;
    /// Whether it came before max_pillars was reached.
    bool kept;
  };

  Points points;
  /// In order of first appearance.
  std::vector<Cell> cells{};
  /// For each point, its place in `cells`, or -1.
  std::vector<std::int32_t> cell_of_point{};
  Stats stats{};
  std::int64_t pillars = 0;
};

Survey survey(const ResolvedSpec& spec, const Frame& frame);

}  // namespace pillarize::cli
