#include <algorithm>
#include <cstring>
#include <numeric>

#include "core/extent.hpp"
#include "core/float_mode.hpp"
#include "core/text.hpp"
#include "cpu/emit.hpp"
#include "pillarize/compact.hpp"
#include "pillarize/limits.hpp"

namespace pillarize {
namespace {

template <typename... Parts>
[[noreturn]] void refuse_compact(const Parts&... parts) {
  refuse("the compact result is malformed: ", parts...);
}

bool adds_up(const Stats& stats, const Format& format) {
  for (const auto& [name, member] : stats_members) {
    if (stats.*member < 0 || stats.*member > limits::points_per_frame) return false;
  }
  return stats.points == stats.kept + stats.non_finite + stats.too_close + stats.out_of_range +
                             stats.over_max_pillars + stats.over_max_points &&
         std::min<std::int64_t>(stats.pillars_found, format.max_pillars) <= stats.kept;
}

/// Checks the stats, and that each tensor has the type and shape that follow from them.
/// Returns the number of points.
std::size_t check_shapes(const Format& format, const Result& compact) {
  std::size_t points = 0;
  for (const Stats& stats : compact.stats) {
    if (!adds_up(stats, format)) refuse_compact("its stats do not add up");
    points += stats.points;
  }
  if (points > limits::points_per_call) refuse_compact("it counts ", points, " points");
  const Result wanted =
      as_result(format, extent_of(format, compact.stats, points), {}, Device::cpu());
  for (const auto& [name, member] : result_tensors) {
    const Tensor& tensor = compact.*member;
    const Tensor& model = wanted.*member;
    if (tensor.shape != model.shape || (model.present() && tensor.type != model.type) ||
        tensor.device.is_cuda()) {
      refuse_compact(name, " is not [", join(model.shape), "] ", name_of(model.type),
                     " in host memory");
    }
  }
  return points;
}

/// Rebuilds what grouping knew about one frame. Each value is read once, and then checked.
void read_groups(const Plan& plan, const Result& compact, std::uint32_t frame,
                 const cpu::Destination& from, cpu::Groups& groups) {
  const Format& format = plan.format;
  const Grid grid = plan.grid;
  if (compact.num_pillars.values<std::uint32_t>()[frame] != groups.pillars) {
    refuse_compact("num_pillars disagrees with the stats of frame ", frame);
  }
  const std::uint32_t* coords = compact.coords.values<std::uint32_t>().data() + 4 * from.first_row;
  const std::uint32_t* counts = compact.num_points.values<std::uint32_t>().data() + from.first_row;
  const auto is_below = [](std::uint32_t index, const Axis& axis) {
    return index < static_cast<std::uint32_t>(axis.cells);
  };
  std::int64_t kept = 0;
  for (std::uint32_t pillar = 0; pillar < groups.pillars; ++pillar, coords += 4) {
    const Cell cell{coords[3], coords[2], coords[1]};
    const std::uint32_t count = counts[pillar];
    if (coords[0] != frame || !is_below(cell.x, grid.x) || !is_below(cell.y, grid.y) ||
        !is_below(cell.z, grid.z) || count == 0 || count > format.max_points) {
      refuse_compact("row ", from.first_row + pillar, " has impossible coords or num_points");
    }
    groups.keys[pillar] = grid.key(cell);
    groups.counts[pillar] = count;
    kept += count;
  }
  if (kept != groups.stats.kept) refuse_compact("num_points disagrees with frame ", frame);
}

/// Most pillars have no more points than this, so placing them in such steps spares a branch.
constexpr std::uint32_t placement_step = 8;

/// Writes up to `placement_step` placements too many.
void place_in_order(cpu::Groups& groups) {
  std::uint32_t point = 0;
  cpu::Placement* next = groups.placements;
  for (std::uint32_t pillar = 0; pillar < groups.pillars; ++pillar) {
    const std::uint32_t count = groups.counts[pillar];
    for (std::uint32_t first = 0; first < count; first += placement_step) {
#pragma GCC unroll 8
      for (std::uint32_t i = 0; i < placement_step; ++i)
        next[first + i] = {point + first + i, pillar, first + i};
    }
    next += count;
    point += count;
  }
}

/// One frame's rows of `voxels`. Threads may write different ones at once.
struct FrameVoxels {
  const Plan& plan;
  const cpu::Groups& groups;
  /// The frame's part of the compact `voxels`, and the kept points before each pillar and the end.
  const std::byte* compact;
  const std::uint32_t* starts;
  const cpu::Destination& to;

  void write(std::size_t first, std::size_t end) const {
    const Format& format = plan.format;
    const std::uint32_t first_pillar = std::min<std::size_t>(first, groups.pillars);
    const std::uint32_t pillars = std::min<std::size_t>(end, groups.pillars) - first_pillar;
    if (format.rows == Rows::mean) {
      std::byte* rows = to.buffers.voxels.data() + to.first_row * format.row_bytes;
      std::fill(
          std::copy_n(compact + std::size_t{first_pillar} * format.row_bytes,
                      std::size_t{pillars} * format.row_bytes, rows + first * format.row_bytes),
          rows + end * format.row_bytes, std::byte{0});
      return;
    }
    const DefaultFloatMode mode;
    thread_local cpu::Scratch<cpu::Placement> placements;
    thread_local cpu::Emitter emitter;
    const std::size_t first_kept = starts[first_pillar];
    const std::uint32_t kept = starts[first_pillar + pillars] - first_kept;
    cpu::PlainCloud points{reinterpret_cast<const float*>(compact) + first_kept * format.fields,
                           format.fields, 0, kept};
    cpu::Groups part{{&points, 1},
                     placements.reserve(kept + placement_step),
                     groups.keys + first_pillar,
                     groups.counts + first_pillar,
                     nullptr,
                     pillars,
                     {.kept = kept}};
    place_in_order(part);
    emitter.write_voxels(plan, part, {to.buffers, to.first_row + first}, end - first);
  }
};

void write_map(std::span<const std::int32_t> map, std::uint32_t pillars, std::uint32_t from_row,
               std::uint32_t to_row, std::int32_t* out) {
  for (const std::int32_t row : map) {
    const std::uint32_t pillar = static_cast<std::uint32_t>(row) - from_row;
    if (row != -1 && pillar >= pillars) refuse_compact("point_to_pillar names row ", row);
    *out++ = row == -1 ? -1 : static_cast<std::int32_t>(to_row + pillar);
  }
}

}  // namespace

Result expand(const ResolvedSpec& spec, const Result& compact, const Allocator& allocator,
              const Spreader& spread) {
  const DefaultFloatMode mode;
  const Plan plan = make_plan(spec);
  const Format& format = plan.format;
  const Format packed = make_plan(spec, true).format;
  const std::size_t points = check_shapes(packed, compact);
  const Extent extent = extent_of(format, compact.stats, points);
  check_addressable(format, extent);
  const Storage storage = allocate(format, extent, allocator, heap_block);
  const Buffers& out = storage.buffers;

  // Kept from call to call, because fresh pages would cost more than the work.
  thread_local cpu::Scratch<std::uint64_t> keys;
  thread_local cpu::Scratch<std::uint32_t> counts;
  thread_local cpu::Scratch<std::uint32_t> starts;
  cpu::Destination from{out};
  cpu::Destination to{out};
  std::size_t first_point = 0;

  for (std::uint32_t frame = 0; frame < extent.frames; ++frame) {
    const Stats& stats = compact.stats[frame];
    const std::uint32_t pillars = std::min<std::int64_t>(stats.pillars_found, format.max_pillars);
    cpu::Groups groups{{},      nullptr, keys.reserve(pillars), counts.reserve(pillars), nullptr,
                       pillars, stats};
    read_groups(plan, compact, frame, from, groups);
    cpu::write_rows(plan, frame, groups, to);
    if (format.rows != Rows::none) {
      std::uint32_t* const kept_before = starts.reserve(pillars + 1);
      kept_before[0] = 0;
      std::partial_sum(groups.counts, groups.counts + pillars, kept_before + 1);
      const std::size_t offset = format.rows == Rows::mean ? from.first_row * format.row_bytes
                                                           : from.first_kept * packed.slot_bytes;
      const FrameVoxels voxels{plan, groups, compact.voxels.bytes().data() + offset, kept_before,
                               to};
      const auto write = [&](std::size_t start, std::size_t size) {
        voxels.write(start / format.row_bytes, (start + size) / format.row_bytes);
      };
      const std::size_t bytes = cpu::rows_of(format, groups) * format.row_bytes;
      spread ? spread(bytes, write) : write(0, bytes);
    }
    if (format.point_map) {
      write_map(compact.point_to_pillar.values<std::int32_t>().subspan(first_point, stats.points),
                pillars, from.first_row, to.first_row, out.point_to_pillar.data() + first_point);
    }
    from.skip(packed, groups);
    to.skip(format, groups);
    first_point += stats.points;
  }

  Result result = as_result(format, extent, storage, Device::cpu());
  result.grid_size = spec.grid_size;
  result.stats = compact.stats;
  return result;
}

}  // namespace pillarize
