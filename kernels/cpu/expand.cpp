#include <algorithm>
#include <cstring>
#include <numeric>

#include "core/float_mode.hpp"
#include "core/storage.hpp"
#include "core/text.hpp"
#include "cpu/emit.hpp"
#include "pillarize/compact.hpp"

namespace pillarize {
namespace {

/// Rebuilds what grouping knew about the frame that starts at this row.
void read_groups(const Grid& grid, const Result& compact, std::size_t first_row,
                 cpu::Groups& groups) {
  const std::uint32_t* coords = compact.coords.values<std::uint32_t>().data() + 4 * first_row;
  for (std::uint32_t pillar = 0; pillar < groups.pillars; ++pillar, coords += 4) {
    groups.keys[pillar] = grid.key({coords[3], coords[2], coords[1]});
  }
  std::copy_n(compact.num_points.values<std::uint32_t>().data() + first_row, groups.pillars,
              groups.counts);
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

}  // namespace

Result expand(const ResolvedSpec& spec, const Result& compact, const Allocator& allocator,
              const Spreader& spread, const Outputs& outputs) {
  const DefaultFloatMode mode;
  const Plan plan = make_plan(spec, outputs);
  const Format& format = plan.format;
  const Format packed = make_plan(spec, {.compact = true}).format;
  if (compact.coords.device.is_cuda()) refuse("a compact result must be in host memory");
  check_result(compact, spec, {.compact = true});
  const Extent extent = extent_of(spec, {}, compact.stats);
  check_addressable(plan, extent);
  Result result = allocate(plan, extent, Device::cpu(), allocator, heap_block);
  const Buffers out = buffers_of(result);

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
    read_groups(plan.grid, compact, from.first_row, groups);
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
      const std::int32_t shift = to.first_row - from.first_row;
      std::ranges::transform(
          compact.point_to_pillar.values<std::int32_t>().subspan(first_point, stats.points),
          out.point_to_pillar.begin() + first_point,
          [shift](std::int32_t row) { return row < 0 ? row : row + shift; });
    }
    from.skip(packed, groups);
    to.skip(format, groups);
    first_point += stats.points;
  }

  result.stats = compact.stats;
  return result;
}

}  // namespace pillarize
