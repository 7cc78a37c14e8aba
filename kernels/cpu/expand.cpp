#include <algorithm>
#include <cstring>
#include <numeric>

#include "core/float_mode.hpp"
#include "core/storage.hpp"
#include "core/text.hpp"
#include "cpu/emit.hpp"
#include "cpu/encode.hpp"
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
  const cpu::Placements all = groups.placements;
  std::uint32_t point = 0;
  for (std::uint32_t pillar = 0; pillar < groups.pillars; ++pillar) {
    const std::uint32_t count = groups.counts[pillar];
    for (std::uint32_t slot = 0; slot < count; slot += placement_step) {
      const cpu::Placements step = all.part(point + slot, placement_step);
      for (std::uint32_t i = 0; i < placement_step; ++i) step.points[i] = point + slot + i;
      for (std::uint32_t i = 0; i < placement_step; ++i) step.pillars[i] = pillar;
      for (std::uint32_t i = 0; i < placement_step; ++i) step.slots[i] = slot + i;
    }
    point += count;
  }
  groups.placements.size = point;
}

using Bytes = std::span<std::byte>;

void spread_or_run(const Spreader& spread, std::size_t bytes,
                   const std::function<void(std::size_t, std::size_t)>& work) {
  if (bytes > 0) spread ? spread(bytes, work) : work(0, bytes);
}

/// Copies `from` to the start of `to`, and zeroes the rest.
void copy_padded(Bytes from, Bytes to, const Spreader& spread) {
  spread_or_run(spread, to.size(), [=](std::size_t start, std::size_t size) {
    const std::size_t end = start + size;
    const std::size_t split = std::clamp(from.size(), start, end);
    if (split > start) std::memcpy(&to[start], &from[start], split - start);
    std::fill(to.begin() + split, to.begin() + end, std::byte{0});
  });
}

/// Writes one frame's padded rows of `voxels` from the fields of its kept points.
void pad_points(const Plan& plan, const cpu::Groups& groups, const float* points,
                const cpu::Destination& to, const Spreader& spread) {
  const Format& format = plan.format;
  thread_local cpu::Scratch<std::uint32_t> start_scratch;
  std::uint32_t* const starts = start_scratch.reserve(groups.pillars + 1);
  starts[0] = 0;
  std::partial_sum(groups.counts, groups.counts + groups.pillars, starts + 1);

  const std::size_t bytes = cpu::rows_of(format, groups) * format.row_bytes;
  spread_or_run(spread, bytes, [&](std::size_t start, std::size_t size) {
    const DefaultFloatMode mode;
    thread_local cpu::Scratch<std::uint32_t> placements;
    thread_local cpu::Emitter emitter;
    const std::size_t first = start / format.row_bytes;
    const std::size_t end = (start + size) / format.row_bytes;
    const std::uint32_t first_pillar = std::min<std::size_t>(first, groups.pillars);
    const std::uint32_t pillars = std::min<std::size_t>(end, groups.pillars) - first_pillar;
    const std::size_t first_kept = starts[first_pillar];
    const std::uint32_t kept = starts[first_pillar + pillars] - first_kept;
    const std::size_t capacity = kept + placement_step;
    cpu::PlainCloud cloud{points + first_kept * format.fields, format.fields, 0, kept};
    cpu::Groups part{{&cloud, 1},
                     cpu::Placements::in(placements.reserve(3 * capacity), capacity),
                     groups.keys + first_pillar,
                     groups.counts + first_pillar,
                     nullptr,
                     pillars,
                     {}};
    place_in_order(part);
    emitter.write_voxels(plan, part, {to.buffers, to.first_row + first}, end - first);
  });
}

}  // namespace

Result expand(const ResolvedSpec& spec, const Result& compact, const Allocator& allocator,
              const Spreader& spread, const Outputs& outputs) {
  const DefaultFloatMode mode;
  const Plan plan = make_plan(spec, outputs);
  const Format& format = plan.format;
  Outputs given = outputs;
  given.compact = true;
  if (compact.coords.device.is_cuda()) refuse("a compact result must be in host memory");
  check_result(compact, spec, given);
  const Extent extent = extent_of(spec, outputs, compact.stats);
  check_addressable(plan, extent);
  Result result = allocate(plan, extent, Device::cpu(), allocator, heap_block);
  const Buffers in = buffers_of(compact);
  const Buffers out = buffers_of(result);

  // Kept from call to call, because fresh pages would cost more than the work.
  thread_local cpu::Scratch<std::uint64_t> keys;
  thread_local cpu::Scratch<std::uint32_t> counts;
  cpu::Destination to{out};
  std::size_t first_row = 0;
  std::size_t first_point = 0;

  for (std::uint32_t frame = 0; frame < extent.frames; ++frame) {
    const Stats& stats = compact.stats[frame];
    const std::uint32_t pillars = std::min<std::int64_t>(stats.pillars_found, format.max_pillars);
    cpu::Groups groups{{},      {},   keys.reserve(pillars), counts.reserve(pillars), nullptr,
                       pillars, stats};
    read_groups(plan.grid, compact, first_row, groups);
    cpu::write_rows(plan, frame, groups, to);
    const auto copy_rows = [&](Bytes Buffers::* tensor, std::size_t row_bytes) {
      copy_padded(
          (in.*tensor).subspan(first_row * row_bytes, pillars * row_bytes),
          (out.*tensor).subspan(to.first_row * row_bytes, cpu::rows_of(format, groups) * row_bytes),
          spread);
    };
    copy_rows(&Buffers::features, cpu::feature_row_bytes(format));
    if (format.rows == Rows::mean) copy_rows(&Buffers::voxels, format.row_bytes);
    if (format.rows == Rows::slots) {
      pad_points(plan, groups,
                 compact.voxels.values<float>().data() + to.first_kept * format.fields, to, spread);
    }
    if (format.point_map) {
      const std::int32_t shift = to.first_row - first_row;
      std::ranges::transform(in.point_to_pillar.subspan(first_point, stats.points),
                             out.point_to_pillar.begin() + first_point,
                             [shift](std::int32_t row) { return row < 0 ? row : row + shift; });
    }
    to.skip(format, groups);
    first_row += pillars;
    first_point += stats.points;
  }
  if (format.rows == Rows::packed) copy_padded(in.voxels, out.voxels, spread);
  if (!out.canvas.empty()) {
    cpu::write_canvas(plan, in.features.data(), in.coords.data(), first_row, extent.frames,
                      out.canvas.data());
  }

  result.stats = compact.stats;
  return result;
}

}  // namespace pillarize
