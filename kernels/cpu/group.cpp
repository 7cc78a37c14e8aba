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

  void prepare(const Hits& hits) { hits_ = &hits; }

  /// The pillar of a hit's cell. A new cell takes number `found`, and adds one to it.
  std::uint32_t pillar(std::uint32_t hit, std::uint32_t& found) {
    // Whether a point opens a pillar is close to a coin toss, so there is no branch on it.
    const std::uint32_t key = hits_->cell[0][hit];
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
  const Hits* hits_ = nullptr;
};

/// Open addressing, at most half full. A slot's key is that of its pillar.
class HashedTable {
 public:
  HashedTable(const Grid& grid, std::uint32_t* slots, std::uint32_t size, std::uint64_t* keys)
      : grid_(grid), slots_(slots), size_(size), keys_(keys) {}

  void prepare(const Hits& hits) {
    const auto& [x, y, z] = hits.cell;
    const bool narrow = has_narrow_keys(grid_);
    for (std::uint32_t hit = 0; hit < hits.count; ++hit) {
      hit_keys_[hit] = narrow ? x[hit] : grid_.key({x[hit], y[hit], z[hit]});
      homes_[hit] = home_slot(hit_keys_[hit], size_);
      __builtin_prefetch(slots_ + homes_[hit], 1);
    }
  }

  std::uint32_t pillar(std::uint32_t hit, std::uint32_t& found) {
    const std::uint64_t key = hit_keys_[hit];
    keys_[found] = key;
    for (std::uint32_t slot = homes_[hit];; slot = slot + 1 == size_ ? 0 : slot + 1) {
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
  std::array<std::uint64_t, chunk_points> hit_keys_;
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
  if (plain && source.point_step >= 16) {
    for (std::uint32_t i = 0; i < count; ++i) std::memcpy(&staged[i], source.point(begin + i), 16);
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

/// Gives each hit its pillar and slot.
template <bool with_map, typename Table>
void place(const Format& format, const Hits& hits, std::uint32_t first_point, Table& table,
           Groups& groups) {
  const std::uint32_t max_points = format.max_points;
  const std::uint32_t max_pillars = format.max_pillars;
  const std::uint32_t count = hits.count;
  std::uint32_t* const counts = groups.counts;
  std::uint32_t found = groups.stats.pillars_found;
  Placement* next = groups.placements + groups.stats.kept;

  table.prepare(hits);
  std::fill_n(counts + found, count, 0);
  for (std::uint32_t hit = 0; hit < count; ++hit) {
    const std::uint32_t point = hits.point[hit];
    const std::uint32_t pillar = table.pillar(hit, found);
    const std::uint32_t slot = counts[pillar]++;
    *next = {point, pillar, slot};
    next += static_cast<int>(slot < max_points) & static_cast<int>(pillar < max_pillars);
    if (with_map && pillar < max_pillars) groups.pillar_of_point[point - first_point] = pillar;
  }
  groups.stats.pillars_found = found;
  groups.stats.kept = next - groups.placements;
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
  const auto place_hits = plan.format.point_map ? place<true, Table> : place<false, Table>;
  if (plan.format.point_map) std::fill_n(groups.pillar_of_point, batch.points_in(frame), -1);
  groups.stats = {};
  std::int64_t inside = 0;
  Hits hits;
  for (const Source& source : batch.sources_of(frame)) {
    const std::uint32_t points = source.used_points();
    groups.stats.points += points;
    for (std::uint32_t begin = 0; begin < points; begin += chunk_points) {
      locate_chunk(plan.grid, batch.reader(source), begin, std::min(chunk_points, points - begin),
                   hits);
      place_hits(plan.format, hits, batch.starts[frame].point, table, groups);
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
