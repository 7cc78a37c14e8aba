#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <span>
#include <vector>

#include "pillarize/cloud.hpp"
#include "pillarize/result.hpp"
#include "pillarize/spec.hpp"

namespace pillarize::cli {

/// Points as the voxelizer sees them: a value for each of the spec's fields.
class Points {
 public:
  Points(const ResolvedSpec& spec, const Frame& frame);
  Points(const ResolvedSpec& spec, const Cloud& cloud, std::size_t first, std::size_t count);

  [[nodiscard]] std::size_t size() const { return values_.size() / width_; }
  [[nodiscard]] std::vector<float> column(std::size_t field) const;
  const float* operator[](std::size_t point) const { return &values_[point * width_]; }

 private:
  std::size_t width_;
  std::vector<float> values_;
};

/// Goes through a frame in chunks that stay in the cache. `first` counts the points before each.
void for_each_chunk(const ResolvedSpec& spec, const Frame& frame,
                    const std::function<void(const Points& chunk, std::size_t first)>& visit);

/// What becomes of each point and each occupied cell of a frame, as the library finds it.
struct Survey {
  struct Cell {
    /// x, y, z.
    std::array<std::int32_t, 3> index;
    /// All that fall in it, before max_points applies.
    std::int32_t points;
    /// Whether it survives max_pillars.
    bool kept;
  };

  /// In order of first appearance.
  std::vector<Cell> cells{};
  /// For each point, its place in `cells`, or -1.
  std::span<const std::int32_t> cell_of_point{};
  std::shared_ptr<const void> owner{};
  Stats stats{};
  std::int64_t pillars = 0;
};

Survey survey(const ResolvedSpec& spec, const Frame& frame);

/// The points that fell in a cell, before the caps apply.
inline std::int64_t in_range(const Stats& stats) {
  return stats.kept + stats.over_max_pillars + stats.over_max_points;
}

}  // namespace pillarize::cli
