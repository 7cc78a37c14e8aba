#pragma once

#include <algorithm>
#include <array>
#include <span>

#include "core/plan.hpp"
#include "cpu/groups.hpp"
#include "cpu/vector.hpp"

// Walks a frame's kept points in input order, for the loops that emit them.

namespace pillarize::cpu {

/// The size of a staging buffer, small enough to stay in L1.
inline constexpr std::uint32_t stage_floats = 2048;
using Stage = std::array<float, stage_floats + max_lanes>;

/// One frame's groups, and where its rows go.
struct FrameOutput {
  const Plan& plan;
  const Groups& groups;
  std::byte* voxels;
  bool half;
  /// Each pillar's first slot in `voxels`, or null for padded rows.
  const std::uint32_t* starts;

  /// Calls `visit(cloud, placements)` on runs of one cloud's kept points that fit a Stage.
  template <typename Visit>
  void for_each_run(const Visit& visit) const {
    const std::size_t longest = stage_floats / std::max(plan.format.fields, plan.format.channels);
    const std::span points(groups.placements.points, groups.placements.size);
    std::size_t first = 0;
    for (const PlainCloud& cloud : groups.clouds) {
      const std::size_t end =
          std::ranges::lower_bound(points, cloud.first_point + cloud.points) - points.begin();
      for (; first < end; first += longest)
        visit(cloud, groups.placements.part(first, std::min(end - first, longest)));
      first = end;
    }
  }
};

/// Calls `visit(values, placement)` with the fields of each point of a run.
template <typename Visit>
[[gnu::flatten]] void for_each_point(const PlainCloud cloud, Placements run, Visit visit) {
  for (std::size_t i = 0; i < run.size; ++i)
    visit(cloud.point(run.points[i] - cloud.first_point), run[i]);
}

}  // namespace pillarize::cpu
