#include "cpu/overflow.hpp"

#include <algorithm>
#include <numeric>
#include <span>

#include "core/overflow.hpp"

namespace pillarize::cpu {
namespace {

constexpr std::uint32_t dropped = ~0U;

/// The greatest of the `count` least values. It reorders them.
template <typename T>
T last_of_least(std::span<T> values, std::size_t count) {
  std::ranges::nth_element(values, values.begin() + (count - 1));
  return values[count - 1];
}

/// Keeps the placements for which `update(placement)` is true, without a branch on it.
template <typename Update>
void filter(Groups& groups, const Update update) {
  const Placements all = groups.placements;
  std::size_t next = 0;
  for (std::size_t i = 0; i < all.size; ++i) {
    Placement placement = all[i];
    const bool keep = update(placement);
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
  const auto rank_of = [&](std::uint32_t pillar) {
    const Cell cell = plan.grid.cell(groups.keys[pillar]);
    return std::uint64_t{pillar_cost(plan.format.keep_pillars, plan.grid, cell)} << 32U | pillar;
  };
  const std::span ranks(ranks_.reserve(found), found);
  for (std::uint32_t pillar = 0; pillar < found; ++pillar) ranks[pillar] = rank_of(pillar);
  last_of_least(ranks, plan.format.max_pillars);

  std::uint32_t* const numbers = per_pillar_.reserve(found);
  std::fill_n(numbers, found, dropped);
  for (const std::uint64_t rank : ranks.first(plan.format.max_pillars))
    numbers[static_cast<std::uint32_t>(rank)] = 0;
  for (std::uint32_t pillar = 0, next = 0; pillar < found; ++pillar) {
    groups.keys[next] = groups.keys[pillar];
    groups.counts[next] = groups.counts[pillar];
    numbers[pillar] |= next;
    next += numbers[pillar] != dropped ? 1 : 0;
  }

  filter(groups, [=](Placement& to) {
    to.pillar = numbers[to.pillar];
    return to.pillar != dropped;
  });
  if (!plan.format.point_map) return;
  for (std::int32_t& pillar : std::span(groups.pillar_of_point, frame_points)) {
    if (pillar >= 0) pillar = numbers[pillar];
  }
}

void Overflow::choose_points(const Format& format, Groups& groups) {
  const auto cost_of = [seed = format.seed](Placement to) { return point_cost(to.point, seed); };
  const Placements all = groups.placements;
  const std::span starts(per_pillar_.reserve(groups.pillars + 1), groups.pillars + 1);
  starts[0] = 0;
  for (std::size_t i = 0; i < all.size; ++i) starts[all.pillars[i] + 1] = all.slots[i] + 1;
  std::partial_sum(starts.begin(), starts.end(), starts.begin());
  std::uint32_t* const costs = costs_.reserve(all.size);
  for (std::size_t i = 0; i < all.size; ++i)
    costs[starts[all.pillars[i]] + all.slots[i]] = cost_of(all[i]);

  // No two points of a frame cost the same, so each limit admits exactly `max_points`.
  std::uint32_t* const limits = starts.data();
  for (std::uint32_t pillar = 0; pillar < groups.pillars; ++pillar) {
    const std::span own(costs + starts[pillar], costs + starts[pillar + 1]);
    limits[pillar] = own.size() > format.max_points ? last_of_least(own, format.max_points) : ~0U;
  }
  std::uint32_t* const counts = groups.counts;
  std::fill_n(counts, groups.pillars, 0);
  filter(groups, [=](Placement& to) {
    const bool keep = cost_of(to) <= limits[to.pillar];
    to.slot = counts[to.pillar];
    counts[to.pillar] += keep ? 1 : 0;
    return keep;
  });
}

}  // namespace pillarize::cpu
