#include "support/reference.hpp"

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <cstring>
#include <map>
#include <numeric>

namespace pillarize::test {
namespace {

using Values = std::vector<float>;
using Index = std::array<std::int32_t, 3>;

struct Pillar {
  Index cell;
  std::vector<Values> points{};
  /// Each point's number in its frame.
  std::vector<std::uint32_t> numbers{};
};

struct Columns {
  Values voxels, features, canvas;
  std::vector<std::int32_t> coords, num_points, num_pillars, map;
};

double from_half(int bits) {
  const int exponent = bits >> 10 & 31;
  const int fraction = bits & 1023;
  const double sign = bits >> 15 == 0 ? 1 : -1;
  if (exponent == 31) return std::copysign(fraction == 0 ? INFINITY : NAN, sign);
  if (exponent == 0) return sign * std::ldexp(fraction, -24);
  return sign * std::ldexp(1024 + fraction, exponent - 25);
}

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
      return from_half(static_cast<int>(as(std::uint16_t{})));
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
    if (std::ranges::count(spec.tanh, name) > 0) value = tanhl(static_cast<float>(value));
    if (f < 3) xyz[f] = static_cast<double>(value);
    point.push_back(static_cast<float>(value));
  }

  const auto is_within = [&](double range) {
    return std::max(std::abs(point[0]), std::abs(point[1])) < static_cast<float>(range);
  };
  const auto is_close = [&] {
    return is_within(spec.min_range) || (cloud.time_lag != 0 && is_within(spec.sweep_min_range));
  };
  too_close = is_close();
  for (std::size_t axis = 0; cloud.transform && axis < 3; ++axis) {
    const double* r = &(*cloud.transform)[4 * axis];
    point[axis] = static_cast<float>(((r[0] * xyz[0] + r[1] * xyz[1]) + r[2] * xyz[2]) + r[3]);
  }
  if (spec.min_range_after_transform) too_close = is_close();
  for (std::size_t axis = 0; spec.shift != decltype(spec.shift){} && axis < 3; ++axis) {
    point[axis] += static_cast<float>(spec.shift[axis]);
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

/// The positions of the `count` least costs, in order. Ties go to the earlier.
std::vector<std::size_t> cheapest(const std::vector<double>& costs, std::size_t count) {
  std::vector<std::size_t> order(costs.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::sort(order, {}, [&](std::size_t i) { return std::pair(costs[i], i); });
  order.resize(std::min(order.size(), count));
  std::ranges::sort(order);
  return order;
}

float centre_of(const ResolvedSpec& spec, const Index& cell, std::size_t axis) {
  return static_cast<float>(cell[axis]) * static_cast<float>(spec.voxel_size[axis]) +
         static_cast<float>(spec.voxel_size[axis] / 2 + spec.range[axis]);
}

double cell_cost(const ResolvedSpec& spec, const Index& cell) {
  const float x = centre_of(spec, cell, 0);
  const float y = centre_of(spec, cell, 1);
  if (spec.keep_pillars == KeepPillars::nearest) return x * x + y * y;
  return spec.keep_pillars == KeepPillars::front ? -cell[0] : 0;
}

std::uint32_t murmur(std::uint32_t value) {
  for (const auto& [shift, factor] : {std::pair{16, 0x85EBCA6BU}, {13, 0xC2B2AE35U}, {16, 1U}})
    value = (value ^ value >> shift) * factor;
  return value;
}

/// Every occupied cell with all of its points, in order of appearance.
std::vector<Pillar> find_cells(const ResolvedSpec& spec, const Frame& frame, Stats& stats) {
  std::map<Index, std::size_t> numbers;
  std::vector<Pillar> cells;
  for (const Cloud& cloud : frame.clouds) {
    for (std::size_t i = 0; i < cloud.size(); ++i, ++stats.points) {
      bool too_close = false;
      Values point = read_point(spec, cloud, i, too_close);
      Index cell{};
      if (!std::isfinite(point[0]) || !std::isfinite(point[1]) || !std::isfinite(point[2])) {
        ++stats.non_finite;
      } else if (too_close) {
        ++stats.too_close;
      } else if (!find_cell(spec, point, cell)) {
        ++stats.out_of_range;
      } else {
        const auto [entry, is_new] = numbers.emplace(cell, cells.size());
        if (is_new) cells.push_back({cell});
        cells[entry->second].points.push_back(std::move(point));
        cells[entry->second].numbers.push_back(stats.points);
      }
    }
  }
  stats.pillars_found = std::ssize(cells);
  return cells;
}

std::vector<Pillar> group(const ResolvedSpec& spec, const Frame& frame, Stats& stats,
                          Columns& out) {
  const std::vector<Pillar> cells = find_cells(spec, frame, stats);
  const std::size_t first_point = out.map.size();
  out.map.resize(first_point + stats.points, -1);
  std::vector<double> costs;
  for (const Pillar& cell : cells) {
    costs.push_back(cell_cost(spec, cell.cell));
    stats.over_max_pillars += std::ssize(cell.points);
  }
  std::vector<Pillar> pillars;
  for (const std::size_t chosen : cheapest(costs, spec.capped ? spec.max_pillars : SIZE_MAX)) {
    const auto& [cell, points, numbers] = cells[chosen];
    costs.clear();
    for (const std::uint32_t number : numbers) {
      out.map[first_point + number] = out.num_points.size() + pillars.size();
      costs.push_back(spec.keep_points == KeepPoints::random ? murmur(murmur(number) ^ spec.seed)
                                                             : 0);
    }
    Pillar& pillar = pillars.emplace_back(Pillar{cell});
    for (const std::size_t i : cheapest(costs, spec.capped ? spec.max_points : SIZE_MAX))
      pillar.points.push_back(points[i]);
    stats.kept += std::ssize(pillar.points);
    stats.over_max_points += std::ssize(points) - std::ssize(pillar.points);
    stats.over_max_pillars -= std::ssize(points);
  }
  return pillars;
}

float channel_value(const ResolvedSpec& spec, const std::string& name, const Values& point,
                    const Values& mean, const Index& cell) {
  const auto field = std::ranges::find(spec.fields, name);
  if (field != spec.fields.end()) return point[field - spec.fields.begin()];
  std::array<float, 3> v{};
  for (std::size_t a = 0; a < 3; ++a) {
    const float centre = centre_of(spec, cell, a);
    v[a] = name == "distance" ? point[a] : point[a] - (name.starts_with("dm") ? mean[a] : centre);
  }
  return name.ends_with("distance") ? std::sqrt((v[0] * v[0] + v[1] * v[1]) + v[2] * v[2])
                                    : v[name.back() - 'x'];
}

/// The channels of each kept point, or of their mean.
std::vector<Values> decorate(const ResolvedSpec& spec, const Pillar& pillar) {
  Values mean(spec.fields.size());
  for (std::size_t f = 0; f < mean.size(); ++f) {
    for (const Values& point : pillar.points) mean[f] += point[f];
    mean[f] /= static_cast<float>(pillar.points.size());
  }
  std::vector<Values> rows;
  for (const Values& point : spec.layout == Layout::mean ? std::vector(1, mean) : pillar.points) {
    Values& row = rows.emplace_back();
    for (const std::string& name : spec.channels)
      row.push_back(channel_value(spec, name, point, mean, pillar.cell));
  }
  return rows;
}

Values encode(const ResolvedSpec& spec, const Encoder& encoder, std::vector<Values> rows) {
  if (spec.capped && std::ssize(rows) < spec.max_points) rows.emplace_back(spec.channels.size());
  Values pooled;
  for (const Layer& layer : encoder.layers()) {
    const auto add = [&](Values sums, const Values& inputs, std::size_t column) {
      for (const float input : inputs) {
        const float* weights = &layer.weights[column++];
        for (std::size_t o = 0, step = layer.inputs(); o < sums.size(); ++o)
          sums[o] = std::fma(weights[o * step], input, sums[o]);
      }
      return sums;
    };
    const Values shared = add(layer.bias, pooled, rows[0].size());
    pooled.assign(shared.size(), 0);
    for (Values& row : rows) {
      row = add(shared, row, 0);
      for (std::size_t o = 0; o < row.size(); ++o) {
        row[o] = row[o] > 0 ? row[o] : 0;
        pooled[o] = std::max(pooled[o], row[o]);
      }
    }
  }
  return pooled;
}

void paint(const ResolvedSpec& spec, const Encoding& encoding, const Values& features,
           const Index& cell, std::size_t frame, Values& canvas) {
  const std::size_t cells = spec.grid_size[0] * spec.grid_size[1];
  const std::size_t at = cell[1] * spec.grid_size[0] + cell[0];
  const std::size_t width = features.size();
  for (std::size_t c = 0; c < width; ++c)
    canvas[frame * cells * width + (encoding.channels_last ? at * width + c : c * cells + at)] =
        features[c];
}

template <typename T>
Tensor own(std::vector<T> values, ScalarType type, std::vector<std::int64_t> shape) {
  const auto held = std::make_shared<std::vector<T>>(std::move(values));
  return {held->data(), type, std::move(shape), Device::cpu(), held};
}

Tensor own_floats(const ResolvedSpec& spec, Values values, const std::vector<std::int64_t>& shape) {
  if (spec.dtype == ScalarType::float32) return own(std::move(values), spec.dtype, shape);
  std::vector<std::uint16_t> halves(values.size());
  std::ranges::transform(values, halves.begin(), [](float value) {
    return to_half(std::clamp(value, -65504.0F, 65504.0F));
  });
  return own(std::move(halves), spec.dtype, shape);
}

}  // namespace

std::uint16_t to_half(double value) {
  const int sign = std::signbit(value) ? 0x8000 : 0;
  if (value == 0) return sign;
  if (std::isnan(value)) return sign | 0x7E00;
  const double size = std::min(std::abs(value), 65536.0);
  const int exponent = std::max(std::ilogb(size), -14);
  // The leading one adds to the exponent's bits, as does a significand that rounds up to two.
  const int significand = static_cast<int>(std::nearbyint(std::ldexp(size, 10 - exponent)));
  return sign | (((exponent + 14) << 10) + significand);
}

Result reference(const Spec& spec, std::span<const Frame> frames,
                 const std::optional<Encoding>& encoding) {
  const ResolvedSpec resolved = resolve(spec);
  const auto [nx, ny, nz] = resolved.grid_size;
  const std::int64_t channels = std::ssize(resolved.channels);
  const std::int64_t width = encoding ? encoding->encoder.features() : 0;
  const bool with_canvas = encoding && encoding->canvas;
  const bool with_rows = !resolved.packed && !encoding && resolved.layout != Layout::dynamic;
  const std::int64_t slots = resolved.layout == Layout::mean ? 1 : resolved.max_points;
  Result result{.grid_size = resolved.grid_size};
  Columns out;
  if (with_canvas) out.canvas.resize(frames.size() * width * ny * nx);
  const auto pad_to = [&](std::size_t rows) {
    if (with_rows) out.voxels.resize(rows * slots * channels);
    out.features.resize(rows * width);
    out.coords.resize(4 * rows, -1);
    out.num_points.resize(rows);
  };

  for (std::int32_t frame = 0; frame < std::ssize(frames); ++frame) {
    const auto pillars = group(resolved, frames[frame], result.stats.emplace_back(), out);
    for (const Pillar& pillar : pillars) {
      out.coords.insert(out.coords.end(), {frame, pillar.cell[2], pillar.cell[1], pillar.cell[0]});
      out.num_points.push_back(pillar.points.size());
      const std::vector<Values> rows = decorate(resolved, pillar);
      for (const Values& row : rows) out.voxels.insert(out.voxels.end(), row.begin(), row.end());
      if (encoding) {
        const Values features = encode(resolved, encoding->encoder, rows);
        out.features.insert(out.features.end(), features.begin(), features.end());
        if (with_canvas) paint(resolved, *encoding, features, pillar.cell, frame, out.canvas);
      }
      pad_to(out.num_points.size());
    }
    out.num_pillars.push_back(pillars.size());
    if (resolved.fixed_shape) pad_to((frame + 1) * resolved.max_pillars);
  }

  const std::int64_t rows = std::ssize(out.num_points);
  if (resolved.packed || with_rows) {
    std::vector shape{rows, slots, channels};
    if (resolved.layout == Layout::mean) shape = {rows, channels};
    if (resolved.packed) shape = {std::ssize(out.voxels) / channels, channels};
    result.voxels = own_floats(resolved, std::move(out.voxels), shape);
  }
  if (encoding) result.features = own_floats(resolved, std::move(out.features), {rows, width});
  if (with_canvas) {
    std::vector shape{std::ssize(frames), width, ny, nx};
    if (encoding->channels_last) shape = {std::ssize(frames), ny, nx, width};
    result.canvas = own_floats(resolved, std::move(out.canvas), shape);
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
