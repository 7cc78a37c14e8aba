#include "cpu/group.hpp"

#include <algorithm>
#include <array>
#include <cstring>

#include "cpu/vector.hpp"

namespace pillarize::cpu {
namespace {

/// Grids of up to a million cells, which all pillar grids in use are, get a slot for each.
constexpr std::uint32_t most_dense_bits = 20;

class DenseTable {
 public:
  DenseTable(std::uint32_t* slots, std::uint64_t* keys) : slots_(slots), keys_(keys) {}

  void prepare(const Hits& hits, const Runs& runs) {
    for (std::uint32_t run = 0; run < runs.count; ++run) {
      run_keys_[run] = hits.cell[0][runs.start[run]];
      __builtin_prefetch(slots_ + run_keys_[run], 1);
    }
  }

  /// The pillar of a run's cell. A new cell takes number `found`, and adds one to it.
  std::uint32_t pillar(std::uint32_t run, std::uint32_t& found) {
    // Whether a point opens a pillar is close to a coin toss, so there is no branch on it.
    const std::uint32_t key = run_keys_[run];
    const std::uint32_t known = slots_[key];
    const std::uint32_t is_new = known == 0 ? 1 : 0;
    keys_[found] = key;
    found += is_new;
    const std::uint32_t number = known | (found & -is_new);
    slots_[key] = number;
    return number - 1;
  }

  void clear(std::uint32_t found) {
    for (std::uint32_t pillar = 0; pillar < found; ++pillar) slots_[keys_[pillar]] = 0;
  }

 private:
  std::uint32_t* slots_;
  std::uint64_t* keys_;
  std::array<std::uint32_t, chunk_points> run_keys_;
};

/// Open addressing, at most half full. A slot's key is that of its pillar.
class HashedTable {
 public:
  HashedTable(const Grid& grid, std::uint32_t* slots, std::uint32_t size, std::uint64_t* keys)
      : grid_(grid), slots_(slots), size_(size), keys_(keys) {}

  void prepare(const Hits& hits, const Runs& runs) {
    const auto& [x, y, z] = hits.cell;
    const bool narrow = has_narrow_keys(grid_);
    for (std::uint32_t run = 0; run < runs.count; ++run) {
      const std::uint32_t hit = runs.start[run];
      run_keys_[run] = narrow ? x[hit] : grid_.key({x[hit], y[hit], z[hit]});
      homes_[run] = home_slot(run_keys_[run], size_);
      __builtin_prefetch(slots_ + homes_[run], 1);
    }
  }

  std::uint32_t pillar(std::uint32_t run, std::uint32_t& found) {
    const std::uint64_t key = run_keys_[run];
    keys_[found] = key;
    for (std::uint32_t slot = homes_[run];; slot = slot + 1 == size_ ? 0 : slot + 1) {
      // An empty slot stands for the next pillar, whose key matches, so only collisions branch.
      const std::uint32_t known = slots_[slot];
      const std::uint32_t is_new = known == 0 ? 1 : 0;
      const std::uint32_t number = known | ((found + 1) & -is_new);
      if (keys_[number - 1] == key) [[likely]] {
        found += is_new;
        slots_[slot] = number;
        return number - 1;
      }
    }
  }

  void clear(std::uint32_t /*found*/) { std::fill_n(slots_, size_, 0); }

 private:
  const Grid& grid_;
  std::uint32_t* slots_;
  std::uint32_t size_;
  std::uint64_t* keys_;
  std::array<std::uint64_t, chunk_points> run_keys_;
  std::array<std::uint32_t, chunk_points> homes_;
};

/// Indexes one chunk of a cloud, in place if its points are four packed floats.
void locate_chunk(const Grid& grid, const Reader& reader, std::uint32_t begin, std::uint32_t count,
                  Hits& hits) {
  const Source source = reader.source;
  const std::uint32_t first = source.first_point + begin;
  const bool plain = source.direct_fields() >= 3;
  if (plain && source.point_step == 16 && source.row_padding == 0 && count % most_lanes == 0) {
    const auto* points = reinterpret_cast<const float*>(source.point(begin));
    locate(grid, points, count, first, source.min_range, hits);
    return;
  }

  alignas(64) std::array<std::array<float, 4>, chunk_points + most_lanes> staged;
  std::fill_n(&staged[count], most_lanes, std::array<float, 4>{});
  if (plain && source.point_step >= 16 && source.row_padding == 0) {
    const std::byte* point = source.point(begin);
#pragma GCC unroll 4
    for (std::uint32_t i = 0; i < count; ++i, point += source.point_step)
      std::memcpy(&staged[i], point, 16);
    locate(grid, staged[0].data(), count, first, source.min_range, hits);
    return;
  }

  // Closeness is judged before the transform, so close points go on as NaN and are recounted.
  const Reader local{source, reader.fields, reader.transforms};
  std::uint32_t close_points = 0;
  for (std::uint32_t i = 0; i < count; ++i) {
    bool too_close = false;
    const Point point = local.xyz(source.point(begin + i), too_close);
    staged[i] = {point.x, point.y, point.z, 0};
    if (too_close && is_finite(point)) {
      staged[i][0] = NAN;
      ++close_points;
    }
  }
  locate(grid, staged[0].data(), count, first, 0, hits);
  hits.non_finite -= close_points;
  hits.too_close = close_points;
}

/// Gives each run its pillar and first slot.
template <typename Table>
void look_up(const Hits& hits, Table& table, Runs& runs, Groups& groups) {
  const std::uint32_t count = runs.count;
  std::uint32_t* const counts = groups.counts;
  std::uint32_t found = groups.stats.pillars_found;
  table.prepare(hits, runs);
  std::fill_n(counts + found, count, 0);
  for (std::uint32_t run = 0; run < count; ++run) runs.pillar[run] = table.pillar(run, found);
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
  for (std::uint32_t hit = 0; hit < hits.count; ++hit) {
    if (pillars[hit] < format.max_pillars) map[hits.point[hit] - first_point] = pillars[hit];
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
                 Groups& groups) {
  if (plan.format.point_map) std::fill_n(groups.pillar_of_point, batch.points_in(frame), -1);
  groups.stats = {};
  std::int64_t inside = 0;
  Hits hits{};
  Runs runs{};
  Hits::Column pillars;
  for (const Source& source : batch.sources_of(frame)) {
    const std::uint32_t points = source.used_points();
    groups.stats.points += points;
    for (std::uint32_t begin = 0; begin < points; begin += chunk_points) {
      locate_chunk(plan.grid, batch.reader(source), begin, std::min(chunk_points, points - begin),
                   hits);
      find_runs(plan.grid, hits, runs);
      look_up(hits, table, runs, groups);
      groups.stats.kept +=
          place_runs(plan.format, hits, runs, pillars, groups.placements + groups.stats.kept);
      if (plan.format.point_map)
        map_points(plan.format, hits, pillars, batch.starts[frame].point, groups.pillar_of_point);
      groups.stats.non_finite += hits.non_finite;
      groups.stats.too_close += hits.too_close;
      inside += hits.count;
    }
  }
  table.clear(groups.stats.pillars_found);
  apply_caps(plan.format, inside, groups);
}

}  // namespace

void Grouper::group(const Plan& plan, const Batch& batch, std::uint32_t frame, Groups& groups) {
  const bool dense = plan.grid.key_bits <= most_dense_bits;
  const std::uint32_t size = dense ? 1U << plan.grid.key_bits : 2 * batch.points_in(frame);
  if (table_.size() < size) table_.resize(size);
  if (dense) {
    group_frame(plan, batch, frame, DenseTable(table_.data(), groups.keys), groups);
  } else {
    group_frame(plan, batch, frame, HashedTable(plan.grid, table_.data(), size, groups.keys),
                groups);
  }
}

}  // namespace pillarize::cpu
