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
  explicit Padder(const Job& job) : voxels_(job.voxels), row_bytes_(job.plan.format.row_bytes) {}

  void operator()(Placements run) {
    const auto last_opened =
        std::find_if(run.rbegin(), run.rend(), [](Placement to) { return to.slot == 0; });
    if (last_opened == run.rend()) return;
    const std::uint32_t rows = last_opened->pillar + 1;
    std::memset(voxels_ + rows_ * row_bytes_, 0, (rows - rows_) * row_bytes_);
    rows_ = rows;
  }

 private:
  std::byte* voxels_;
  std::size_t row_bytes_;
  std::uint32_t rows_ = 0;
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
void find_means(const Job& job, std::uint32_t fields, float* means, std::size_t pitch) {
  std::fill_n(means, job.groups.pillars * pitch, 0.0F);
  with_known<3U, 4U, 5U>(fields, [&](auto count) {
    job.for_each_run([&](const PlainCloud& cloud, Placements run) {
      for_each_point(
          cloud, run, [=](Placement to) { return means + to.pillar * pitch; },
          [=](const float* point, Placement, float* sums) {
            update_sums(sums, count, [=](float sum, std::size_t f) { return sum + point[f]; });
          });
    });
    for (std::uint32_t pillar = 0; pillar < job.groups.pillars; ++pillar) {
      const std::uint32_t kept = job.groups.counts[pillar];
      update_sums(means + pillar * pitch, count,
                  [=](float sum, std::size_t) { return mean_of(sum, kept); });
    }
  });
}

void write_means(const Job& job, Scratch<float>& scratch) {
  const Format& format = job.plan.format;
  const std::size_t count = std::size_t{job.groups.pillars} * format.fields;
  float* means = scratch.reserve(count + most_lanes);
  find_means(job, format.fields, means, format.fields);
  if (!format.half) {
    std::memcpy(job.voxels, means, count * sizeof(float));
    return;
  }
  std::fill_n(means + count, most_lanes, 0.0F);
  std::array<std::uint16_t, stage_floats> halves;
  for (std::size_t done = 0; done < count; done += stage_floats) {
    const std::size_t length = std::min<std::size_t>(stage_floats, count - done);
    to_half(means + done, length, halves.data());
    std::memcpy(job.voxels + 2 * done, halves.data(), 2 * length);
  }
}

void write_points(const Job& job, Scratch<std::uint32_t>& scratch) {
  const Groups& groups = job.groups;
  std::uint32_t* offsets = scratch.reserve(groups.pillars);
  std::exclusive_scan(groups.counts, groups.counts + groups.pillars, offsets, 0U);
  with_known<4U, 5U>(job.plan.format.fields, [&](auto fields) {
    const auto slot_of = [=, voxels = job.voxels](Placement to) {
      return voxels + std::size_t{offsets[to.pillar] + to.slot} * sizeof(float) * fields;
    };
    job.for_each_run([&](const PlainCloud& cloud, Placements run) {
      for_each_point(cloud, run, slot_of, [=](const float* point, Placement, std::byte* slot) {
        std::memcpy(slot, point, sizeof(float) * fields);
      });
    });
  });
}

/// Each pillar's mean, and its centre from the fifth float on.
constexpr std::size_t origin_floats = 8;

const float* find_origins(const Job& job, Scratch<float>& scratch) {
  float* origins = scratch.reserve(job.groups.pillars * origin_floats);
  if (job.plan.format.needs_mean) {
    // A fourth sum is free, and makes the other three one vector addition.
    find_means(job, std::min(job.plan.format.fields, 4U), origins, origin_floats);
  } else {
    std::fill_n(origins, job.groups.pillars * origin_floats, 0.0F);
  }
  const Grid& grid = job.plan.grid;
  for (std::uint32_t pillar = 0; pillar < job.groups.pillars; ++pillar) {
    const Point centre = grid.centre(grid.cell(job.groups.keys[pillar]));
    std::memcpy(origins + pillar * origin_floats + 4, &centre, sizeof centre);
  }
  return origins;
}

/// `decorate(point, pillar, channels)` works out one slot, as float32.
template <typename Count, typename Decorate>
void write_slots(const Job& job, Count channels, const Decorate decorate) {
  const Format format = job.plan.format;
  const auto slot_of = [voxels = job.voxels, row_bytes = std::size_t{format.row_bytes},
                        slot_bytes = std::size_t{format.slot_bytes}](Placement to) {
    return voxels + to.pillar * row_bytes + to.slot * slot_bytes;
  };
  Padder pad(job);
  Stage floats{};
  std::array<std::uint16_t, stage_floats + most_lanes> halves;
  job.for_each_run([&](const PlainCloud& cloud, Placements run) {
    pad(run);
    if (!format.half) {
      for_each_point(cloud, run, slot_of, [=](const float* point, Placement to, std::byte* slot) {
        decorate(point, to.pillar, reinterpret_cast<float*>(slot));
      });
      return;
    }
    for_each_point(cloud, run, slot_of,
                   [=, next = floats.data()](const float* point, Placement to, std::byte*) mutable {
                     decorate(point, to.pillar, next);
                     next += channels;
                   });
    to_half(floats.data(), run.size() * channels, halves.data());
    for (std::size_t i = 0; i < run.size(); ++i) {
      std::memcpy(slot_of(run[i]), &halves[i * channels], channels * sizeof halves[0]);
    }
  });
}

void write_raw(const Job& job) {
  with_known<4U, 5U>(job.plan.format.fields, [&](auto fields) {
    write_slots(job, fields, [=](const float* point, std::uint32_t, float* to) {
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
bool write_first_planes(const Job& job, const float* origins) {
  const Format& format = job.plan.format;
  if (!format.planes_in_order || format.fields != fields || format.channels != fields + derived)
    return false;
  write_slots(job, Known<fields + derived>{},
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
void write_any_planes(const Job& job, const float* origins, Count fields) {
  const Format format = job.plan.format;
  with_known<8U, 10U, 11U>(format.channels, [&](auto channels) {
    write_slots(job, channels,
                [=, plane_of = job.plan.planes.data()](const float* point, std::uint32_t pillar,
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

void write_channels(const Job& job, Scratch<float>& scratch) {
  const Format& format = job.plan.format;
  const float* origins = find_origins(job, scratch);
  // pointpillars and openpcdet, with the usual numbers of fields.
  if (write_first_planes<4, 5>(job, origins) || write_first_planes<4, 6>(job, origins) ||
      write_first_planes<5, 5>(job, origins) || write_first_planes<5, 6>(job, origins)) {
    return;
  }
  with_known<4U, 5U>(format.fields, [&](auto fields) { write_any_planes(job, origins, fields); });
}

}  // namespace

void Emitter::write_voxels(const Plan& plan, const Groups& groups, const Destination& to,
                           std::size_t rows) {
  const Format& format = plan.format;
  if (rows > groups.pillars) {
    std::memset(to.buffers.voxels.data() + (to.first_row + groups.pillars) * format.row_bytes, 0,
                (rows - groups.pillars) * format.row_bytes);
  }
  if (groups.pillars == 0 || format.rows == Rows::none) return;
  const std::size_t offset = format.rows == Rows::points ? to.first_kept * format.slot_bytes
                                                         : to.first_row * format.row_bytes;
  const Job job{plan, groups, to.buffers.voxels.data() + offset};
  if (format.rows == Rows::points) {
    write_points(job, offsets_);
  } else if (format.rows == Rows::mean) {
    write_means(job, per_pillar_);
  } else if (format.decorated) {
    write_channels(job, per_pillar_);
  } else {
    write_raw(job);
  }
}

void write_rows(const Plan& plan, std::uint32_t frame, const Groups& groups,
                const Destination& to) {
  const Format& format = plan.format;
  const Grid grid = plan.grid;
  const Buffers& out = to.buffers;
  std::int32_t* coords = out.coords.data() + 4 * to.first_row;
  for (const std::uint64_t key : std::span(groups.keys, groups.pillars)) {
    const Cell cell = grid.cell(key);
    for (const std::uint32_t value : {frame, cell.z, cell.y, cell.x}) *coords++ = value;
  }
  auto* counts = std::copy_n(groups.counts, groups.pillars, out.num_points.data() + to.first_row);
  out.num_pillars[frame] = groups.pillars;
  if (!format.fixed_shape) return;

  const std::size_t unused = format.max_pillars - groups.pillars;
  std::fill_n(coords, 4 * unused, -1);
  std::fill_n(counts, unused, 0);
}

}  // namespace pillarize::cpu
