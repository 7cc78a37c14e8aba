#include "support/reference.hpp"

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <cstring>
#include <map>

namespace pillarize::test {
namespace {

using Values = std::vector<float>;
using Index = std::array<std::int32_t, 3>;

struct Pillar {
  Index cell;
  std::vector<Values> points;
};

struct Columns {
  Values voxels;
  std::vector<std::int32_t> coords, num_points, num_pillars, map;
};

/// Every scalar type fits a long double exactly.
long double read_value(const std::byte* at, ScalarType type) {
  const auto as = [&](auto value) {
    std::memcpy(&value, at, sizeof value);
    return static_cast<long double>(value);
  };
  switch (type) {
    case ScalarType::int8:
      return as(std::int8_t{});
    case ScalarType::uint8:
      return as(std::uint8_t{});
    case ScalarType::int16:
      return as(std::int16_t{});
    case ScalarType::uint16:
      return as(std::uint16_t{});
    case ScalarType::int32:
      return as(std::int32_t{});
    case ScalarType::uint32:
      return as(std::uint32_t{});
    case ScalarType::int64:
      return as(std::int64_t{});
    case ScalarType::uint64:
      return as(std::uint64_t{});
    case ScalarType::float16:
      return as(Half{});
    case ScalarType::float32:
      return as(float{});
    default:
      return as(double{});
  }
}

Values read_point(const ResolvedSpec& spec, const Cloud& cloud, std::size_t i, bool& too_close) {
  const std::size_t row_step =
      cloud.row_step != 0 ? cloud.row_step : cloud.width * cloud.point_step;
  const std::byte* at =
      &cloud.data[i / cloud.width * row_step + i % cloud.width * cloud.point_step];
  const bool unnamed = std::ranges::all_of(cloud.fields, &std::string::empty, &Field::name);
  Values point;
  std::array<double, 3> xyz{};
  for (std::size_t f = 0; f < spec.fields.size(); ++f) {
    const std::string& name = spec.fields[f];
    auto field = std::ranges::find(cloud.fields, name, &Field::name);
    if (unnamed && f < cloud.fields.size()) field = cloud.fields.begin() + f;
    if (field == cloud.fields.end() && name != "time_lag") {
      point.push_back(static_cast<float>(spec.fill.at(name)));
      continue;
    }
    long double value =
        field == cloud.fields.end() ? cloud.time_lag : read_value(at + field->offset, field->type);
    if (spec.scale.contains(name)) value = static_cast<double>(value) * spec.scale.at(name);
    if (f < 3) xyz[f] = static_cast<double>(value);
    point.push_back(static_cast<float>(value));
  }

  const auto is_within = [&](double range) {
    return std::max(std::abs(point[0]), std::abs(point[1])) < static_cast<float>(range);
  };
  too_close = is_within(spec.min_range) || (cloud.time_lag != 0 && is_within(spec.sweep_min_range));
  for (std::size_t axis = 0; cloud.transform && axis < 3; ++axis) {
    const double* r = &(*cloud.transform)[4 * axis];
    point[axis] = static_cast<float>(((r[0] * xyz[0] + r[1] * xyz[1]) + r[2] * xyz[2]) + r[3]);
  }
  return point;
}

bool find_cell(const ResolvedSpec& spec, const Values& point, Index& cell) {
  for (std::size_t axis = 0; axis < (spec.clip_z ? 3 : 2); ++axis) {
    const float index = std::floor((point[axis] - static_cast<float>(spec.range[axis])) /
                                   static_cast<float>(spec.voxel_size[axis]));
    if (index < 0 || index >= static_cast<double>(spec.grid_size[axis])) return false;
    cell[axis] = static_cast<std::int32_t>(index);
  }
  return true;
}

std::vector<Pillar> group(const ResolvedSpec& spec, const Frame& frame, Stats& stats,
                          Columns& out) {
  const bool capped = spec.layout != Layout::dynamic;
  std::map<Index, std::int64_t> numbers;
  std::vector<Pillar> pillars;
  for (const Cloud& cloud : frame.clouds) {
    for (std::size_t i = 0; i < cloud.size(); ++i) {
      bool too_close = false;
      const Values point = read_point(spec, cloud, i, too_close);
      std::int32_t& row = out.map.emplace_back(-1);
      Index cell{};
      ++stats.points;
      if (!std::isfinite(point[0]) || !std::isfinite(point[1]) || !std::isfinite(point[2])) {
        ++stats.non_finite;
      } else if (too_close) {
        ++stats.too_close;
      } else if (!find_cell(spec, point, cell)) {
        ++stats.out_of_range;
      } else if (const std::int64_t number = numbers.emplace(cell, numbers.size()).first->second;
                 capped && number >= spec.max_pillars) {
        ++stats.over_max_pillars;
      } else {
        if (number == std::ssize(pillars)) pillars.push_back({cell, {}});
        row = out.num_points.size() + number;
        const bool full = capped && std::ssize(pillars[number].points) == spec.max_points;
        ++(full ? stats.over_max_points : stats.kept);
        if (!full) pillars[number].points.push_back(point);
      }
    }
  }
  stats.pillars_found = std::ssize(numbers);
  return pillars;
}

float channel_value(const ResolvedSpec& spec, const std::string& name, const Values& point,
                    const Values& mean, const Index& cell) {
  const auto field = std::ranges::find(spec.fields, name);
  if (field != spec.fields.end()) return point[field - spec.fields.begin()];
  std::array<float, 3> v{};
  for (std::size_t a = 0; a < 3; ++a) {
    const float centre = static_cast<float>(cell[a]) * static_cast<float>(spec.voxel_size[a]) +
                         static_cast<float>(spec.voxel_size[a] / 2 + spec.range[a]);
    v[a] = name == "distance" ? point[a] : point[a] - (name.starts_with("dm") ? mean[a] : centre);
  }
  return name.ends_with("distance") ? std::sqrt((v[0] * v[0] + v[1] * v[1]) + v[2] * v[2])
                                    : v[name.back() - 'x'];
}

std::size_t row_values(const ResolvedSpec& spec) {
  return spec.channels.size() * (spec.layout == Layout::mean ? 1 : spec.max_points);
}

void emit(const ResolvedSpec& spec, const Pillar& pillar, std::int32_t frame, Columns& out) {
  out.coords.insert(out.coords.end(), {frame, pillar.cell[2], pillar.cell[1], pillar.cell[0]});
  out.num_points.push_back(pillar.points.size());
  Values mean(spec.fields.size());
  for (std::size_t f = 0; f < mean.size(); ++f) {
    for (const Values& point : pillar.points) mean[f] += point[f];
    mean[f] /= static_cast<float>(pillar.points.size());
  }
  for (const Values& point : spec.layout == Layout::mean ? std::vector(1, mean) : pillar.points) {
    for (const std::string& name : spec.channels) {
      out.voxels.push_back(channel_value(spec, name, point, mean, pillar.cell));
    }
  }
  out.voxels.resize(out.num_points.size() * row_values(spec));
}

template <typename T>
Tensor own(std::vector<T> values, ScalarType type, std::vector<std::int64_t> shape) {
  const auto held = std::make_shared<std::vector<T>>(std::move(values));
  return {held->data(), type, std::move(shape), Device::cpu(), held};
}

Tensor own_voxels(const ResolvedSpec& spec, Values voxels, std::int64_t rows) {
  std::vector<std::int64_t> shape{rows, spec.max_points, std::ssize(spec.channels)};
  if (spec.layout == Layout::mean) shape.erase(shape.begin() + 1);
  if (spec.dtype == ScalarType::float32) return own(std::move(voxels), spec.dtype, shape);
  std::vector<std::uint16_t> halves(voxels.size());
  std::ranges::transform(voxels, halves.begin(), [](float value) {
    return std::bit_cast<std::uint16_t>(static_cast<Half>(std::clamp(value, -65504.0F, 65504.0F)));
  });
  return own(std::move(halves), spec.dtype, shape);
}

}  // namespace

Result reference(const Spec& spec, std::span<const Frame> frames) {
  const ResolvedSpec resolved = resolve(spec);
  Result result{.grid_size = resolved.grid_size};
  Columns out;
  for (std::int32_t frame = 0; frame < std::ssize(frames); ++frame) {
    const auto pillars = group(resolved, frames[frame], result.stats.emplace_back(), out);
    for (const Pillar& pillar : pillars) emit(resolved, pillar, frame, out);
    out.num_pillars.push_back(pillars.size());
    if (resolved.fixed_shape) {
      const std::size_t rows = (frame + 1) * resolved.max_pillars;
      out.voxels.resize(rows * row_values(resolved));
      out.coords.resize(4 * rows, -1);
      out.num_points.resize(rows);
    }
  }

  const std::int64_t rows = std::ssize(out.num_points);
  if (resolved.layout != Layout::dynamic) {
    result.voxels = own_voxels(resolved, std::move(out.voxels), rows);
  }
  result.coords = own(out.coords, ScalarType::int32, {rows, 4});
  result.num_points = own(out.num_points, ScalarType::int32, {rows});
  result.num_pillars = own(out.num_pillars, ScalarType::int32, {std::ssize(frames)});
  if (resolved.point_map) {
    result.point_to_pillar = own(out.map, ScalarType::int32, {std::ssize(out.map)});
  }
  return result;
}

}  // namespace pillarize::test
