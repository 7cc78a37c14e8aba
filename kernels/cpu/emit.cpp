#include "cpu/emit.hpp"

#include <algorithm>
#include <array>
#include <cstring>
#include <numeric>
#include <span>

#include "core/channels.hpp"
#include "cpu/vector.hpp"
#include "pillarize/limits.hpp"

// Emitting goes point by point in input order, not pillar by pillar: its loops then have no exits
// that depend on a pillar's size, and sums come out in slot order by themselves.

namespace pillarize::cpu {
namespace {

using Placements = std::span<const Placement>;

/// Floats that a step stages at a time, within L1.
constexpr std::uint32_t stage_floats = 2048;
using Stage = std::array<float, stage_floats + most_lanes>;

struct Job {
  const Plan& plan;
  const Batch& batch;
  std::uint32_t frame;
  const Groups& groups;
  std::byte* voxels;

  /// Calls `visit(reader, placements)` on runs of at most `longest` kept points of one cloud.
  template <typename Visit>
  void for_each_run(std::size_t longest, const Visit& visit) const {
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

/// Reads the first `fields` fields of each point to where `target(placement, i)` says.
template <typename Target>
void gather(const Reader& reader, Placements run, std::uint32_t fields, const Target target) {
  const Source source = reader.source;
  const auto copy = [&](auto bytes) {
    for (std::size_t i = 0; i < run.size(); ++i) {
      const std::size_t index = run[i].point - source.first_point;
      std::memcpy(target(run[i], i), source.data + index * source.point_step, bytes);
    }
  };
  if (source.direct_fields() < fields || source.row_padding != 0) {
    const Reader local{source, reader.fields, reader.transforms};
    for (std::size_t i = 0; i < run.size(); ++i) {
      local.read(run[i].point - source.first_point, fields, target(run[i], i), 1);
    }
  } else if (fields == 3) {
    copy(std::integral_constant<std::size_t, 12>{});
  } else if (fields == 4) {
    copy(std::integral_constant<std::size_t, 16>{});
  } else if (fields == 5) {
    copy(std::integral_constant<std::size_t, 20>{});
  } else {
    copy(sizeof(float) * fields);
  }
}

void gather_rows(const Reader& reader, Placements run, std::uint32_t fields, float* rows,
                 std::size_t pitch) {
  gather(reader, run, fields, [=](const Placement&, std::size_t i) { return rows + i * pitch; });
}

/// Zeroes rows just before their first points arrive, which then find them in the cache.
class Padder {
 public:
  explicit Padder(const Job& job) : voxels_(job.voxels), row_bytes_(job.plan.format.row_bytes) {}

  void open(Placements run) {
    std::uint32_t rows = rows_;
    for (const Placement& placement : run) rows = std::max(rows, placement.pillar + 1);
    std::memset(voxels_ + rows_ * row_bytes_, 0, (rows - rows_) * row_bytes_);
    rows_ = rows;
  }

 private:
  std::byte* voxels_;
  std::size_t row_bytes_;
  std::uint32_t rows_ = 0;
};

/// Sets the first `fields` of each pillar's `pitch` floats to its means.
void find_means(const Job& job, std::uint32_t fields, float* means, std::size_t pitch) {
  std::fill_n(means, job.groups.pillars * pitch, 0.0F);
  Stage points;
  job.for_each_run(stage_floats / fields, [&](const Reader& reader, Placements run) {
    gather_rows(reader, run, fields, points.data(), fields);
    const float* point = points.data();
    for (const Placement& placement : run) {
      float* sums = means + placement.pillar * pitch;
      sums[0] += point[0];
      sums[1] += point[1];
      sums[2] += point[2];
      for (std::uint32_t f = 3; f < fields; ++f) sums[f] += point[f];
      point += fields;
    }
  });
  for (std::uint32_t pillar = 0; pillar < job.groups.pillars; ++pillar) {
    for (float& sum : std::span(means + pillar * pitch, fields)) {
      sum = mean_of(sum, job.groups.counts[pillar]);
    }
  }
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
  auto* voxels = reinterpret_cast<float*>(job.voxels);
  const std::size_t fields = job.plan.format.fields;
  job.for_each_run(groups.stats.kept, [&](const Reader& reader, Placements run) {
    gather(reader, run, fields, [=](const Placement& to, std::size_t) {
      return voxels + (offsets[to.pillar] + to.slot) * fields;
    });
  });
}

void write_raw(const Job& job) {
  auto* voxels = reinterpret_cast<float*>(job.voxels);
  const std::size_t fields = job.plan.format.fields;
  const std::size_t row_floats = fields * job.plan.format.max_points;
  Padder padder(job);
  job.for_each_run(256, [&](const Reader& reader, Placements run) {
    padder.open(run);
    gather(reader, run, fields, [=](const Placement& to, std::size_t) {
      return voxels + to.pillar * row_floats + to.slot * fields;
    });
  });
}

/// Each pillar's mean, then its centre.
constexpr std::size_t origin_floats = 6;

const float* find_origins(const Job& job, Scratch<float>& scratch) {
  float* origins = scratch.reserve(job.groups.pillars * origin_floats);
  if (job.plan.format.needs_mean) {
    find_means(job, 3, origins, origin_floats);
  } else {
    std::fill_n(origins, job.groups.pillars * origin_floats, 0.0F);
  }
  const Grid& grid = job.plan.grid;
  for (std::uint32_t pillar = 0; pillar < job.groups.pillars; ++pillar) {
    const Point centre = grid.centre(grid.cell(job.groups.keys[pillar]));
    std::memcpy(origins + pillar * origin_floats + 3, &centre, sizeof centre);
  }
  return origins;
}

void write_channels(const Job& job, Scratch<float>& scratch) {
  const Format format = job.plan.format;
  const float* origins = find_origins(job, scratch);
  const std::uint8_t* plane_of = job.plan.planes.data();
  const std::uint32_t pitch = format.fields + derived_planes;
  const auto slot_of = [&format, voxels = job.voxels](const Placement& to) {
    return voxels + std::size_t{to.pillar} * format.row_bytes + to.slot * format.slot_bytes;
  };
  Padder padder(job);
  Stage planes;
  Stage channels{};
  std::array<std::uint16_t, stage_floats + most_lanes> halves;

  const std::size_t longest = stage_floats / std::max(pitch, format.channels);
  job.for_each_run(longest, [&](const Reader& reader, Placements run) {
    padder.open(run);
    gather_rows(reader, run, format.fields, planes.data(), pitch);
    for (std::size_t i = 0; i < run.size(); ++i) {
      float* point = &planes[i * pitch];
      const float* origin = origins + run[i].pillar * origin_floats;
      derive({point[0], point[1], point[2]}, {origin[0], origin[1], origin[2]},
             {origin[3], origin[4], origin[5]}, format.needs_distances, point + format.fields, 1);
    }
    for (std::size_t i = 0; i < run.size(); ++i) {
      float* to =
          format.half ? &channels[i * format.channels] : reinterpret_cast<float*>(slot_of(run[i]));
      const float* point = &planes[i * pitch];
#pragma GCC unroll 4
      for (std::uint32_t c = 0; c < format.channels; ++c) to[c] = point[plane_of[c]];
    }
    if (!format.half) return;
    to_half(channels.data(), run.size() * format.channels, halves.data());
    for (std::size_t i = 0; i < run.size(); ++i) {
      std::memcpy(slot_of(run[i]), &halves[i * format.channels], format.slot_bytes);
    }
  });
}

}  // namespace

void Emitter::write_voxels(const Plan& plan, const Batch& batch, std::uint32_t frame,
                           const Groups& groups, const Destination& to) {
  const Format& format = plan.format;
  if (groups.pillars == 0 || format.rows == Rows::none) return;
  const std::size_t offset = format.rows == Rows::points ? to.first_kept * format.slot_bytes
                                                         : to.first_row * format.row_bytes;
  const Job job{plan, batch, frame, groups, to.buffers.voxels.data() + offset};
  if (format.rows == Rows::points) {
    write_points(job, offsets_);
  } else if (format.rows == Rows::mean) {
    write_means(job, per_pillar_);
  } else if (format.decorated || format.half) {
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
  std::memset(out.voxels.data() + (to.first_row + groups.pillars) * format.row_bytes, 0,
              unused * format.row_bytes);
}

}  // namespace pillarize::cpu
