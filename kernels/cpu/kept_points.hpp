#pragma once

#include <algorithm>
#include <array>
#include <span>
#include <type_traits>

#include "core/batch.hpp"
#include "core/plan.hpp"
#include "cpu/groups.hpp"
#include "cpu/vector.hpp"

// Walks a frame's kept points in input order, for the loops that emit them.

namespace pillarize::cpu {

using Placements = std::span<const Placement>;

/// Floats that a step stages at a time, within L1.
inline constexpr std::uint32_t stage_floats = 2048;
using Stage = std::array<float, stage_floats + most_lanes>;

/// One frame to emit.
struct Job {
  const Plan& plan;
  const Batch& batch;
  std::uint32_t frame;
  const Groups& groups;
  std::byte* voxels;
  bool zeroed;

  /// Calls `visit(reader, placements)` on runs of one cloud's kept points that fit a Stage.
  template <typename Visit>
  void for_each_run(const Visit& visit) const {
    const std::size_t longest = stage_floats / std::max(plan.format.fields, plan.format.channels);
    Placements rest(groups.placements, groups.stats.kept);
    for (const Source& source : batch.sources_of(frame)) {
      const std::uint32_t end = source.first_point + source.points;
      std::size_t count = std::ranges::lower_bound(rest, end, {}, &Placement::point) - rest.begin();
      while (count > 0) {
        const std::size_t length = std::min(count, longest);
        visit(batch.reader(source), rest.first(length));
        rest = rest.subspan(length);
        count -= length;
      }
    }
  }
};

/// Reads the points of a run that cannot be used where they lie.
[[gnu::noinline]] inline void convert(const Reader& reader, Placements run, std::uint32_t fields,
                                      float* values) {
  const Source source = reader.source;
  const Reader local{source, reader.fields, reader.transforms};
  for (const Placement placement : run) {
    local.read(placement.point - source.first_point, fields, values, 1);
    values += fields;
  }
}

template <std::uint32_t value>
using Known = std::integral_constant<std::uint32_t, value>;

/// Passes `count` on as a constant if it is one of `common`, which makes copies of that length a
/// move or two instead of a loop.
template <std::uint32_t... common, typename Use>
void with_count(std::uint32_t count, const Use& use) {
  if (!((count == common && (use(Known<common>{}), true)) || ...)) use(count);
}

/// Calls `visit(values, placement, target_of(placement))` with the first `fields` values of each
/// point of a run.
template <typename TargetOf, typename Visit>
[[gnu::flatten]] void for_each_point(const Reader& reader, Placements run, std::uint32_t fields,
                                     const TargetOf target_of, Visit visit) {
  // Later sweeps and shuffled scans come back to rows that have left the cache.
  const auto take = [&](std::size_t i, const float* values) {
    __builtin_prefetch(target_of(run[std::min(i + 24, run.size() - 1)]), 1);
    visit(values, run[i], target_of(run[i]));
  };
  const Source source = reader.source;
  if (source.direct_fields() >= fields && source.row_padding == 0) {
    for (std::size_t i = 0; i < run.size(); ++i) {
      const std::size_t index = run[i].point - source.first_point;
      take(i, reinterpret_cast<const float*>(source.data + index * source.point_step));
    }
    return;
  }
  Stage values;
  convert(reader, run, fields, values.data());
  for (std::size_t i = 0; i < run.size(); ++i) take(i, &values[i * fields]);
}

}  // namespace pillarize::cpu
