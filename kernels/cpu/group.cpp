#include "cpu/group.hpp"

#include <algorithm>
#include <array>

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
  table.find(hits, runs);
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
    runs.pillar[run] = number - 1;
  }
  for (std::uint32_t run = 0; run < count; ++run) {
    const std::uint32_t pillar = runs.pillar[run];
    const std::uint32_t slot = counts[pillar];
    counts[pillar] = slot + runs.start[run + 1] - runs.start[run];
    runs.slot[run] = slot;
  }
  groups.stats.pillars_found = found;
}

void map_points(const Format& format, const Hits& hits, const Hits::Column& pillars,
                std::uint32_t first_point, std::int32_t* map) {
  const std::uint32_t max_pillars = format.max_pillars;
  // Past the cap, whether a point has a pillar is unpredictable, so there is no branch on it.
  for (std::uint32_t hit = 0, count = hits.count; hit < count; ++hit) {
    map[hits.point[hit] - first_point] = pillars[hit] | -std::uint32_t{pillars[hit] >= max_pillars};
  }
}

void apply_caps(const Format& format, std::int64_t inside, Groups& groups) {
  Stats& stats = groups.stats;
  groups.pillars = std::min<std::int64_t>(stats.pillars_found, format.max_pillars);
  std::int64_t placed = 0;
  for (std::uint32_t& count : std::span(groups.counts, groups.pillars)) {
    placed += count;
    count = std::min(count, format.max_points);
  }
  stats.out_of_range = stats.points - stats.non_finite - stats.too_close - inside;
  stats.over_max_pillars = inside - placed;
  stats.over_max_points = placed - stats.kept;
}

template <typename Table>
void group_frame(const Plan& plan, const Batch& batch, std::uint32_t frame, Table table,
                 float* converted, Groups& groups) {
  if (plan.format.point_map) std::fill_n(groups.pillar_of_point, batch.points_in(frame), -1);
  groups.stats = {};
  std::int64_t inside = 0;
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
              source.first_point, source.points};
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
      groups.stats.kept +=
          place_runs(plan.format, hits, runs, pillars, groups.placements + groups.stats.kept);
      if (plan.format.point_map)
        map_points(plan.format, hits, pillars, batch.starts[frame].point, groups.pillar_of_point);
      groups.stats.non_finite += hits.non_finite - marked_close;
      groups.stats.too_close += hits.too_close + marked_close;
      inside += hits.count;
    }
    ++cloud;
  }
  table.clear(std::span(groups.keys, groups.stats.pillars_found));
  apply_caps(plan.format, inside, groups);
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
}

std::size_t Grouper::bytes() const {
  return std::span(dense_).size_bytes() + std::span(narrow_).size_bytes() +
         std::span(wide_).size_bytes();
}

}  // namespace pillarize::cpu
