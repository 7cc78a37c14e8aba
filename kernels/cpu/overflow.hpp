#pragma once

#include <cstddef>
#include <cstdint>

#include "core/plan.hpp"
#include "cpu/groups.hpp"
#include "cpu/scratch.hpp"

namespace pillarize::cpu {

/// The overflow policies that cannot choose until they have seen the whole frame. Each takes groups
/// whose placements were made without its cap.
class Overflow {
 public:
  /// Leaves the `max_pillars` pillars that `keep_pillars` prefers, and numbers them anew.
  void choose_pillars(const Plan& plan, std::uint32_t frame_points, Groups& groups);

  /// Leaves each pillar a random `max_points` of its points.
  void choose_points(const Format& format, Groups& groups);

  [[nodiscard]] std::size_t bytes() const {
    return costs_by_pillar_.bytes() + costs_.bytes() + per_pillar_.bytes();
  }

 private:
  Scratch<std::uint32_t> costs_;
  Scratch<std::uint32_t> costs_by_pillar_;
  Scratch<std::uint32_t> per_pillar_;
};

}  // namespace pillarize::cpu
