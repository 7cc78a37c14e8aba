#include "cpu/overflow.hpp"

#include <algorithm>
#include <numeric>
#include <span>

#include "core/overflow.hpp"
#include "cpu/vector.hpp"

namespace pillarize::cpu {
namespace {

constexpr std::uint32_t dropped = ~0U;

/// Keeps the placements for which `update(i, placement)` is true, without a branch on it.
template <typename Update>
void filter(Groups& groups, const Update update) {
  const Placements all = groups.placements;
  std::size_t next = 0;
  for (std::size_t i = 0; i < all.size; ++i) {
    Placement placement = all[i];
    const bool keep = update(i, placement);
    all.points[next] = placement.point;
    all.pillars[next] = placement.pillar;
    all.slots[next] = placement.slot;
    next += keep ? 1 : 0;
  }
  groups.placements.size = next;
}

}  // namespace

void Overflow::choose_pillars(const Plan& plan, std::uint32_t frame_points, Groups& groups) {
  const std::uint32_t found = groups.stats.pillars_found;
  const std::span costs(costs_.reserve(found + max_lanes), found);
  for (std::uint32_t pillar = 0; pillar < found; ++pillar)
    costs[pillar] =
        pillar_cost(plan.format.keep_pillars, plan.grid, plan.grid.cell(groups.keys[pillar]));
  const std::uint32_t cutoff = find_cutoff(costs, groups.pillars);
  std::int64_t room_for_ties =
      groups.pillars -
      std::ranges::count_if(costs, [=](std::uint32_t cost) { return cost < cutoff; });

  std::uint32_t* const numbers = per_pillar_.reserve(found);
  for (std::uint32_t pillar = 0, next = 0; pillar < found; ++pillar) {
    const bool keep = costs[pillar] == cutoff ? room_for_ties-- > 0 : costs[pillar] < cutoff;
    groups.keys[next] = groups.keys[pillar];
    groups.counts[next] = groups.counts[pillar];
    numbers[pillar] = keep ? next : dropped;
    next += keep ? 1 : 0;
  }

  filter(groups, [=](std::size_t, Placement& to) {
    to.pillar = numbers[to.pillar];
    return to.pillar != dropped;
  });
  if (!plan.format.point_map) return;
  for (std::int32_t& pillar : std::span(groups.pillar_of_point, frame_points)) {
    if (pillar >= 0) pillar = numbers[pillar];
  }
}

void Overflow::choose_points(const Format& format, Groups& groups) {
  const Placements all = groups.placements;
  std::uint32_t* const costs = costs_.reserve(all.size + max_lanes);
  find_point_costs(all.points, all.size, format.seed, costs);

  const std::span starts(per_pillar_.reserve(groups.pillars + 1), groups.pillars + 1);
  starts[0] = 0;
  for (std::size_t i = 0; i < all.size; ++i) starts[all.pillars[i] + 1] = all.slots[i] + 1;
  std::partial_sum(starts.begin(), starts.end(), starts.begin());
  std::uint32_t* const by_pillar = costs_by_pillar_.reserve(all.size + max_lanes);
  for (std::size_t i = 0; i < all.size; ++i)
    by_pillar[starts[all.pillars[i]] + all.slots[i]] = costs[i];

  // No two points of a frame cost the same, so each cutoff admits exactly `max_points`.
  std::uint32_t* const cutoffs = starts.data();
  for (std::uint32_t pillar = 0; pillar < groups.pillars; ++pillar) {
    const std::span own(by_pillar + starts[pillar], by_pillar + starts[pillar + 1]);
    cutoffs[pillar] = own.size() > format.max_points ? find_cutoff(own, format.max_points) : ~0U;
  }
  std::uint32_t* const counts = groups.counts;
  std::fill_n(counts, groups.pillars, 0);
  filter(groups, [=](std::size_t i, Placement& to) {
    const bool keep = costs[i] <= cutoffs[to.pillar];
    to.slot = counts[to.pillar];
    counts[to.pillar] += keep ? 1 : 0;
    return keep;
  });
}

}  // namespace pillarize::cpu
