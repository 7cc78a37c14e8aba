#include "cpu/emit.hpp"

#include <algorithm>
#include <array>
#include <cstring>
#include <numeric>
#include <span>

#include "core/channels.hpp"
#include "cpu/kept_points.hpp"
#include "cpu/known.hpp"
#include "cpu/vector.hpp"
#include "pillarize/limits.hpp"

// Emitting goes point by point in input order, not pillar by pillar: its loops then have no exits
// that depend on a pillar's size, and sums come out in slot order by themselves.

namespace pillarize::cpu {
namespace {

/// Zeroes rows just before their first points arrive, which then find them in the cache.
class Padder {
 public:
  explicit Padder(const FrameOutput& frame)
      : voxels_(frame.voxels), row_bytes_(frame.plan.format.row_bytes) {}

  void operator()(Placements run) {
    const std::size_t rows = std::size_t{greatest({run.pillars, run.size})} + 1;
    if (rows <= rows_) return;
    std::memset(voxels_ + rows_ * row_bytes_, 0, (rows - rows_) * row_bytes_);
    rows_ = rows;
  }

 private:
  std::byte* voxels_;
  std::size_t row_bytes_;
  std::size_t rows_ = 0;
};

/// Sets each sum to `update(sum, field)`. Four at a time go through an array, which compilers turn
/// into one vector instruction.
template <typename Update>
[[gnu::always_inline]] inline void update_sums(float* sums, std::uint32_t fields,
                                               const Update update) {
  std::uint32_t f = 0;
  for (; f + 4 <= fields; f += 4) {
    std::array<float, 4> four;
    for (std::uint32_t i = 0; i < 4; ++i) four[i] = update((sums + f)[i], std::size_t{f} + i);
    std::memcpy(sums + f, four.data(), sizeof four);
  }
  for (; f < fields; ++f) sums[f] = update(sums[f], f);
}

/// Sets the first `fields` of each pillar's `pitch` floats to its means.
void find_means(const FrameOutput& frame, std::uint32_t fields, float* means, std::size_t pitch) {
  std::fill_n(means, frame.groups.pillars * pitch, 0.0F);
  with_known<3U, 4U, 5U>(fields, [&](auto count) {
    frame.for_each_run([&](const PlainCloud& cloud, Placements run) {
      for_each_point(cloud, run, [=](const float* point, Placement to) {
        update_sums(means + to.pillar * pitch, count,
                    [=](float sum, std::size_t f) { return sum + point[f]; });
      });
    });
    for (std::uint32_t pillar = 0; pillar < frame.groups.pillars; ++pillar) {
      const std::uint32_t kept = frame.groups.counts[pillar];
      update_sums(means + pillar * pitch, count,
                  [=](float sum, std::size_t) { return mean_of(sum, kept); });
    }
  });
}

void write_means(const FrameOutput& frame, Scratch<float>& scratch) {
  const Format& format = frame.plan.format;
  const std::size_t count = std::size_t{frame.groups.pillars} * format.fields;
  float* means = scratch.reserve(count + max_lanes);
  find_means(frame, format.fields, means, format.fields);
  if (!format.half) {
    std::memcpy(frame.voxels, means, count * sizeof(float));
    return;
  }
  std::fill_n(means + count, max_lanes, 0.0F);
  std::array<std::uint16_t, stage_floats> halves;
  for (std::size_t done = 0; done < count; done += stage_floats) {
    const std::size_t length = std::min<std::size_t>(stage_floats, count - done);
    to_half(means + done, length, halves.data());
    std::memcpy(frame.voxels + 2 * done, halves.data(), 2 * length);
  }
}

/// Each pillar's mean, and its centre from the fifth float on.
constexpr std::size_t origin_floats = 8;

const float* find_origins(const FrameOutput& frame, Scratch<float>& scratch) {
  float* origins = scratch.reserve(frame.groups.pillars * origin_floats);
  if (frame.plan.format.needs_mean) {
    // Four sums are one vector addition, which is faster than three scalar ones.
    find_means(frame, std::min(frame.plan.format.fields, 4U), origins, origin_floats);
  } else {
    std::fill_n(origins, frame.groups.pillars * origin_floats, 0.0F);
  }
  const Grid& grid = frame.plan.grid;
  for (std::uint32_t pillar = 0; pillar < frame.groups.pillars; ++pillar) {
    const Point centre = grid.centre(grid.cell(frame.groups.keys[pillar]));
    std::memcpy(origins + pillar * origin_floats + 4, &centre, sizeof centre);
  }
  return origins;
}

/// `decorate(point, pillar, channels)` works out one slot, as float32.
template <typename Count, typename Decorate>
void write_slots(const FrameOutput& frame, Count channels, const Decorate decorate) {
  std::byte* const voxels = frame.voxels;
  const std::uint32_t* const starts = frame.starts;
  const std::size_t row_bytes = frame.plan.format.row_bytes;
  Padder pad(frame);
  // Calls `write(point, placement, slot)` on a run whose channels take `value_bytes` each.
  const auto for_each_slot = [&](const PlainCloud& cloud, Placements run, auto value_bytes,
                                 auto write) {
    // A function, so that it stays a constant within the loops.
    const auto slot_bytes = [=] { return std::size_t{channels} * value_bytes; };
    if (starts != nullptr) {
      for_each_point(cloud, run, [=](const float* point, Placement to) mutable {
        write(point, to, voxels + (starts[to.pillar] + to.slot) * slot_bytes());
      });
      return;
    }
    pad(run);
    for_each_point(cloud, run, [=](const float* point, Placement to) mutable {
      write(point, to, voxels + to.pillar * row_bytes + to.slot * slot_bytes());
    });
  };
  Stage floats{};
  std::array<std::uint16_t, stage_floats + max_lanes> halves;
  frame.for_each_run([&](const PlainCloud& cloud, Placements run) {
    if (!frame.half) {
      for_each_slot(cloud, run, Known<4U>{},
                    [=](const float* point, Placement to, std::byte* slot) {
                      decorate(point, to.pillar, reinterpret_cast<float*>(slot));
                    });
      return;
    }
    for_each_point(cloud, run, [=, next = floats.data()](const float* point, Placement to) mutable {
      decorate(point, to.pillar, next);
      next += channels;
    });
    to_half(floats.data(), run.size * channels, halves.data());
    for_each_slot(cloud, run, Known<2U>{},
                  [=, next = halves.data()](const float*, Placement, std::byte* slot) mutable {
                    std::memcpy(slot, next, channels * sizeof *next);
                    next += channels;
                  });
  });
}

void write_raw(const FrameOutput& frame) {
  with_known<4U, 5U>(frame.plan.format.fields, [&](auto fields) {
    write_slots(frame, fields, [=](const float* point, std::uint32_t, float* to) {
      std::memcpy(to, point, sizeof(float) * fields);
    });
  });
}

[[gnu::always_inline]] inline void derive_from(const float* point, const float* origin,
                                               bool with_distances, float* derived) {
  derive({point[0], point[1], point[2]}, {origin[0], origin[1], origin[2]},
         {origin[4], origin[5], origin[6]}, with_distances, derived, 1);
}

/// Where the channels are the first planes in order, a slot never leaves the registers.
template <std::uint32_t fields, std::uint32_t derived>
bool write_first_planes(const FrameOutput& frame, const float* origins) {
  const Format& format = frame.plan.format;
  if (!format.planes_in_order || format.fields != fields || format.channels != fields + derived)
    return false;
  write_slots(frame, Known<fields + derived>{},
              [=](const float* point, std::uint32_t pillar, float* to) {
                std::array<float, derived_planes> planes;
                derive_from(point, origins + pillar * origin_floats, false, planes.data());
                std::memcpy(to, point, fields * sizeof(float));
#pragma GCC unroll 8
                for (std::uint32_t c = 0; c < derived; ++c) to[fields + c] = planes[c];
              });
  return true;
}

/// Any channels, which pick among a point's planes.
template <typename Count>
void write_any_planes(const FrameOutput& frame, const float* origins, Count fields) {
  const Format format = frame.plan.format;
  with_known<8U, 10U, 11U>(format.channels, [&](auto channels) {
    write_slots(frame, channels,
                [=, plane_of = frame.plan.planes.data()](const float* point, std::uint32_t pillar,
                                                         float* to) {
                  std::array<float, limits::fields + derived_planes> planes;
                  std::memcpy(planes.data(), point, fields * sizeof(float));
                  derive_from(point, origins + pillar * origin_floats, format.needs_distances,
                              &planes[fields]);
                  const std::uint32_t count = channels;
#pragma GCC unroll 11
                  for (std::uint32_t c = 0; c < count; ++c) to[c] = planes[plane_of[c]];
                });
  });
}

void write_channels(const FrameOutput& frame, Scratch<float>& scratch) {
  const Format& format = frame.plan.format;
  if (!format.decorated) return write_raw(frame);
  const float* origins = find_origins(frame, scratch);
  // pointpillars and openpcdet, with the usual numbers of fields.
  if (write_first_planes<4, 5>(frame, origins) || write_first_planes<4, 6>(frame, origins) ||
      write_first_planes<5, 5>(frame, origins) || write_first_planes<5, 6>(frame, origins)) {
    return;
  }
  with_known<4U, 5U>(format.fields, [&](auto fields) { write_any_planes(frame, origins, fields); });
}

}  // namespace

void Emitter::write_voxels(const Plan& plan, const Groups& groups, const Destination& to,
                           std::size_t rows) {
  const Format& format = plan.format;
  std::byte* const voxels = to.buffers.voxels.data();
  if (format.rows == Rows::none) return;
  if (format.rows == Rows::packed) {
    std::uint32_t* starts = starts_.reserve(groups.pillars);
    std::exclusive_scan(groups.counts, groups.counts + groups.pillars, starts, 0U);
    write_channels({plan, groups, voxels + to.first_kept * format.slot_bytes, format.half, starts},
                   per_pillar_);
    return;
  }
  const FrameOutput frame{plan, groups, voxels + to.first_row * format.row_bytes, format.half,
                          nullptr};
  std::fill(frame.voxels + std::size_t{groups.pillars} * format.row_bytes,
            frame.voxels + rows * format.row_bytes, std::byte{0});
  if (groups.pillars == 0) return;
  format.rows == Rows::mean ? write_means(frame, per_pillar_) : write_channels(frame, per_pillar_);
}

void Emitter::write_floats(const Plan& plan, const Groups& groups, const std::uint32_t* starts,
                           float* rows) {
  write_channels({plan, groups, reinterpret_cast<std::byte*>(rows), false, starts}, per_pillar_);
}

void write_coords(const Grid grid, std::uint32_t frame, const Groups& groups,
                  std::int32_t* coords) {
  for (const std::uint64_t key : std::span(groups.keys, groups.pillars)) {
    const Cell cell = grid.cell(key);
    const std::array row{frame, cell.z, cell.y, cell.x};
    std::memcpy(coords, row.data(), sizeof row);
    coords += row.size();
  }
}

void write_rows(const Plan& plan, std::uint32_t frame, const Groups& groups,
                const Destination& to) {
  const Format& format = plan.format;
  const Buffers& out = to.buffers;
  std::int32_t* coords = out.coords.data() + 4 * to.first_row;
  write_coords(plan.grid, frame, groups, coords);
  auto* counts = std::copy_n(groups.counts, groups.pillars, out.num_points.data() + to.first_row);
  out.num_pillars[frame] = groups.pillars;
  if (!format.fixed_shape) return;

  const std::size_t unused = format.max_pillars - groups.pillars;
  std::fill_n(coords + std::size_t{4} * groups.pillars, 4 * unused, -1);
  std::fill_n(counts, unused, 0);
}

}  // namespace pillarize::cpu
