#pragma once

#include <algorithm>
#include <array>
#include <span>

#include "core/plan.hpp"
#include "cpu/groups.hpp"
#include "cpu/vector.hpp"

// Walks a frame's kept points in input order, for the loops that emit them.

namespace pillarize::cpu {

using Placements = std::span<const Placement>;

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
    Placements rest(groups.placements, groups.stats.kept);
    for (const PlainCloud& cloud : groups.clouds) {
      const std::uint32_t end = cloud.first_point + cloud.points;
      std::size_t count = std::ranges::lower_bound(rest, end, {}, &Placement::point) - rest.begin();
      while (count > 0) {
        const std::size_t length = std::min(count, longest);
        visit(cloud, rest.first(length));
        rest = rest.subspan(length);
        count -= length;
      }
    }
  }
};

/// Calls `visit(values, placement)` with the fields of each point of a run.
template <typename Visit>
[[gnu::flatten]] void for_each_point(const PlainCloud cloud, Placements run, Visit visit) {
  for (const Placement to : run) visit(cloud.point(to.point - cloud.first_point), to);
}

}  // namespace pillarize::cpu
