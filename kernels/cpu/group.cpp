#include "cpu/group.hpp"

#include <algorithm>
#include <array>
#include <limits>

#include "cpu/convert.hpp"
#include "cpu/vector.hpp"

namespace pillarize::cpu {
namespace {

/// Grids of up to a million cells, which all pillar grids in use are, get a slot for each.
constexpr std::uint32_t max_dense_bits = 20;

/// Indexes one chunk of a cloud, in place unless it ends within a vector.
void locate_chunk(const Grid& grid, const PlainCloud& cloud, std::uint32_t begin,
                  std::uint32_t count, float min_range, Hits& hits) {
  const std::uint32_t first = cloud.first_point + begin;
  const float* point = cloud.point(begin);
  if (count % max_lanes == 0) {
    locate(grid, point, cloud.pitch, count, first, min_range, hits);
    return;
  }
  alignas(64) std::array<std::array<float, 4>, chunk_points + max_lanes> staged;
  std::fill_n(&staged[count], max_lanes, std::array<float, 4>{});
  copy_four(point, cloud.pitch * sizeof(float), count, staged[0].data(), 4);
  locate(grid, staged[0].data(), 4, count, first, min_range, hits);
}

/// Gives each run its pillar and first slot.
template <typename Table>
void look_up(const Hits& hits, Table& table, Runs& runs, Groups& groups) {
  const std::uint32_t count = runs.count;
  std::uint32_t* const counts = groups.counts;
  std::uint32_t found = groups.stats.pillars_found;
  std::uint64_t* const keys = groups.keys;
  table.prefetch(hits, runs);
  std::fill_n(counts + found, count, 0);
  for (std::uint32_t run = 0; run < count; ++run) {
    // Whether a run opens a pillar is unpredictable, so there is no branch on it.
    std::uint32_t& held = table.number(run);
    const std::uint32_t known = held;
    const std::uint32_t is_new = known == 0 ? 1 : 0;
    keys[found] = table.key(run);
    found += is_new;
    const std::uint32_t number = known | (found & -is_new);
    held = number;
    const std::uint32_t pillar = number - 1;
    runs.pillar[run] = pillar;
    const std::uint32_t slot = counts[pillar];
    counts[pillar] = slot + runs.start[run + 1] - runs.start[run];
    runs.slot[run] = slot;
  }
  groups.stats.pillars_found = found;
}

/// `map` is indexed by the hits' numbers, which leave out the points past `live_points`.
void map_points(Caps caps, const Hits& hits, const Hits::Column& pillars, std::int32_t* map) {
  // Past the cap, whether a point has a pillar is unpredictable, so there is no branch on it.
  for (std::uint32_t hit = 0, count = hits.count; hit < count; ++hit)
    map[hits.point[hit]] = pillars[hit] | -std::uint32_t{pillars[hit] >= caps.pillars};
}

/// The caps that can be applied as the points arrive.
Caps first_come_caps(const Format& format) {
  constexpr std::uint32_t none = std::numeric_limits<std::int32_t>::max();
  return {format.keep_points == KeepPoints::first ? format.max_points : none,
          format.keep_pillars == KeepPillars::first ? format.max_pillars : none};
}

/// Leaves `counts` without a cap, and the stats without the counts that depend on the caps.
template <typename Table>
void group_frame(const Plan& plan, const Batch& batch, std::uint32_t frame, Table table,
                 float* converted, Groups& groups) {
  if (plan.format.point_map) std::fill_n(groups.pillar_of_point, batch.points_in(frame), -1);
  groups.stats = {};
  const Caps caps = first_come_caps(plan.format);
  Hits hits{};
  Runs runs{};
  Hits::Column pillars;
  const std::uint32_t fields = fields_read(plan.format);
  PlainCloud* cloud = groups.clouds.data();
  for (const Source& source : batch.sources_of(frame)) {
    const std::uint32_t points = source.used_points();
    const bool plain = is_plain(source, fields);
    *cloud = {plain ? reinterpret_cast<const float*>(source.data) : converted,
              plain ? source.point_step / sizeof(float) : converted_pitch(fields),
              static_cast<std::uint32_t>(groups.stats.points), points};
    const std::size_t unused_before =
        source.first_point - batch.starts[frame].point - cloud->first_point;
    const float min_range = source.transform == Source::no_transform ? source.min_range : 0;
    groups.stats.points += points;
    for (std::uint32_t begin = 0; begin < points; begin += chunk_points) {
      const std::uint32_t count = std::min(chunk_points, points - begin);
      std::uint32_t marked_close = 0;
      if (!plain) {
        marked_close = convert(batch.reader(source), begin, count, fields, converted);
        converted += count * cloud->pitch;
      }
      locate_chunk(plan.grid, *cloud, begin, count, min_range, hits);
      find_runs(plan.grid, hits, runs);
      look_up(hits, table, runs, groups);
      place_runs(caps, hits, runs, pillars, groups.placements);
      if (plan.format.point_map)
        map_points(caps, hits, pillars, groups.pillar_of_point + unused_before);
      groups.stats.non_finite += hits.non_finite - marked_close;
      groups.stats.too_close += hits.too_close + marked_close;
      groups.stats.out_of_range += count - hits.non_finite - hits.too_close - hits.count;
    }
    ++cloud;
  }
  table.clear(std::span(groups.keys, groups.stats.pillars_found));
}

template <typename Slot>
std::span<Slot> first(std::vector<Slot>& slots, std::size_t count) {
  if (slots.size() < count) slots.resize(count);
  return std::span(slots).first(count);
}

}  // namespace

void Grouper::group(const Plan& plan, const Batch& batch, std::uint32_t frame, float* converted,
                    Groups& groups) {
  const Grid& grid = plan.grid;
  const auto run = [&](auto table) { group_frame(plan, batch, frame, table, converted, groups); };
  const std::size_t hashed_slots = 2 * std::size_t{batch.points_in(frame)};
  if (grid.key_bits <= max_dense_bits) {
    run(DenseTable(first(dense_, 1U << grid.key_bits).data()));
  } else if (has_narrow_keys(grid)) {
    run(HashedTable(grid, first(narrow_, hashed_slots)));
  } else {
    run(HashedTable(grid, first(wide_, hashed_slots)));
  }
  apply_caps(plan, batch.points_in(frame), groups);
}

void Grouper::apply_caps(const Plan& plan, std::uint32_t frame_points, Groups& groups) {
  const Format& format = plan.format;
  Stats& stats = groups.stats;
  groups.pillars = std::min<std::int64_t>(stats.pillars_found, format.max_pillars);
  if (format.keep_pillars != KeepPillars::first && stats.pillars_found > groups.pillars)
    overflow_.choose_pillars(plan, frame_points, groups);

  const std::uint32_t max_points = format.max_points;
  std::int64_t placed = 0;
  std::size_t kept = 0;
  for (std::uint32_t& count : std::span(groups.counts, groups.pillars)) {
    placed += count;
    count = std::min(count, max_points);
    kept += count;
  }
  if (groups.placements.size > kept) overflow_.choose_points(format, groups);
  stats.kept = kept;
  const std::int64_t inside =
      stats.points - stats.non_finite - stats.too_close - stats.out_of_range;
  stats.over_max_pillars = inside - placed;
  stats.over_max_points = placed - stats.kept;
}

std::size_t Grouper::bytes() const {
  return overflow_.bytes() + std::span(dense_).size_bytes() + std::span(narrow_).size_bytes() +
         std::span(wide_).size_bytes();
}

}  // namespace pillarize::cpu
