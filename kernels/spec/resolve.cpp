#include <algorithm>
#include <cmath>
#include <limits>
#include <span>
#include <utility>

#include "core/channels.hpp"
#include "core/float_mode.hpp"
#include "core/text.hpp"
#include "pillarize/inspect.hpp"
#include "pillarize/limits.hpp"
#include "pillarize/spec.hpp"
#include "spec/presets.hpp"

namespace pillarize {
namespace {

using Names = std::vector<std::string>;

constexpr std::array<std::string_view, 3> axis_names{"x", "y", "z"};

template <typename T>
const T& required(const std::optional<T>& value, std::string_view key, std::string_view example) {
  if (!value) {
    refuse(key, " is not set; give it (as in ", example, "), or a preset (", join(preset_names()),
           ")");
  }
  return *value;
}

bool contains(const auto& names, std::string_view name) {
  return std::ranges::find(names, name) != names.end();
}

bool fits_float(double value) { return std::isfinite(static_cast<float>(value)); }

void check_box(const ResolvedSpec& spec) {
  for (std::size_t axis = 0; axis < 3; ++axis) {
    const auto min = static_cast<float>(spec.range[axis]);
    const auto max = static_cast<float>(spec.range[axis + 3]);
    if (!std::isfinite(max - min) || min >= max) {
      refuse("range: ", axis_names[axis], " runs from ", spec.range[axis], " to ",
             spec.range[axis + 3], "; both must be finite, and the first below the second");
    }
  }
  for (const double size : spec.voxel_size) {
    if (!fits_float(size) || static_cast<float>(size) <= 0) {
      refuse("voxel_size: ", size, " is not a positive, finite size");
    }
  }
}

bool is_near_half(double cells) { return std::abs(cells - std::floor(cells) - 0.5) <= 0.001; }

std::int64_t resolve_cells(const ResolvedSpec& spec, const std::optional<GridSize>& given,
                           std::size_t axis) {
  const AxisCells found = axis_cells(spec.range[axis], spec.range[axis + 3], spec.voxel_size[axis]);
  const float cells = found.exact;
  const auto finding = [&] {
    return concat("range and voxel_size give ", cells, " cells along ", axis_names[axis]);
  };
  if (!(cells <= limits::cells_per_axis)) {
    refuse(finding(), "; the limit is ", limits::cells_per_axis);
  }
  const auto rounded = static_cast<std::int64_t>(found.rounded);
  if (given) {
    // Frameworks round, truncate or take the ceiling. Anything further off is a mistake.
    const std::int64_t size = (*given)[axis];
    if (size < std::max<std::int64_t>(1, rounded - 1) ||
        size > std::min(rounded + 1, limits::cells_per_axis)) {
      refuse("grid_size: ", size, " does not fit, as ", finding());
    }
    return size;
  }
  if (is_near_half(cells)) {
    const auto below = static_cast<std::int64_t>(cells);
    refuse(finding(), ", which some frameworks round to ", below, " and others to ", below + 1,
           "; set grid_size to the one that your model uses");
  }
  if (rounded == 0) refuse(finding(), "; there must be at least one");
  return rounded;
}

void resolve_grid(const Spec& given, ResolvedSpec& spec) {
  spec.range = required(given.range, "range", "0,-39.68,-3,69.12,39.68,1");
  spec.voxel_size = required(given.voxel_size, "voxel_size", "0.16,0.16,4");
  check_box(spec);
  for (std::size_t axis = 0; axis < 3; ++axis) {
    spec.grid_size[axis] = resolve_cells(spec, given.grid_size, axis);
  }
  if (spec.grid_size[0] * spec.grid_size[1] > limits::cells / spec.grid_size[2]) {
    refuse("range and voxel_size give ", join(spec.grid_size, " x "), " cells; the limit is ",
           limits::cells);
  }
}

std::int64_t resolve_cap(const std::optional<std::int64_t>& cap, std::string_view key,
                         std::int64_t limit, bool applies) {
  if (cap && (*cap < 1 || *cap > limit)) {
    refuse(key, ": ", *cap, " is not between 1 and the limit of ", limit);
  }
  return applies ? required(cap, key, key == "max_points" ? "32" : "40000") : 0;
}

void check_names(const Names& names, std::string_view key, std::size_t limit) {
  if (names.size() > limit) refuse(key, ": there are ", names.size(), "; the limit is ", limit);
  for (const std::string& name : names) {
    const auto is_odd = [](char c) { return c <= ' ' || c > '~' || c == ',' || c == '='; };
    if (name.empty() || name.size() > 64 || std::ranges::any_of(name, is_odd)) {
      refuse(key, ": ", quote(name),
             " is not a name of 1 to 64 ASCII characters without space, comma or '='");
    }
  }
}

void check_fields(const Names& fields) {
  check_names(fields, "fields", limits::fields);
  if (fields.size() < 3 || !std::ranges::equal(std::span(fields).first(3), axis_names)) {
    refuse("fields: ", quote(join(fields, ",")), " does not start with x,y,z");
  }
  for (const std::string& name : fields) {
    if (std::ranges::count(fields, name) > 1) refuse("fields: ", quote(name), " appears twice");
    // Sensors do have a field named distance, and no named layout has that channel.
    if (name != "distance" && contains(derived_names, name)) {
      refuse("fields: ", quote(name), " is the name of a derived channel");
    }
  }
}

void check_channels(const Names& channels, const Names& fields) {
  if (channels.empty() || channels.size() > limits::channels) {
    refuse("channels: there are ", channels.size(), "; give between 1 and ", limits::channels);
  }
  for (const std::string& name : channels) {
    if (!contains(fields, name) && !contains(derived_names, name)) {
      refuse("channels: ", quote(name), " is not one of ", join(fields), ", ", join(derived_names));
    }
    if (contains(fields, name) && contains(derived_names, name)) {
      refuse("channels: ", quote(name), " could be the field or the derived channel");
    }
  }
}

Names channels_of(Layout layout, const Names& fields) {
  const auto dm = std::span(derived_names).first(3);
  const auto dc = std::span(derived_names).subspan(first_centre_plane, 3);
  const auto list = [](const auto&... parts) {
    Names names;
    (names.insert(names.end(), parts.begin(), parts.end()), ...);
    return names;
  };
  switch (layout) {
    case Layout::raw:
    case Layout::mean:
      return fields;
    case Layout::pointpillars:
      return list(fields, dm, dc.first(2));
    case Layout::openpcdet:
      return list(fields, dm, dc);
    case Layout::mmdet3d_legacy:
      return list(dc, std::span(fields).subspan(3), dm, dc);
    case Layout::dynamic:
      return {};
  }
  refuse("layout: ", static_cast<int>(layout), " is not a layout");
}

void resolve_channels(const Spec& given, ResolvedSpec& spec) {
  spec.fields = required(given.fields, "fields", "x,y,z,intensity");
  check_fields(spec.fields);
  if (given.channels) {
    if (given.layout) refuse("layout and channels are both set; give only one");
    check_channels(*given.channels, spec.fields);
    spec.channels = *given.channels;
  } else {
    spec.layout = given.layout.value_or(Layout::raw);
    spec.channels = channels_of(*spec.layout, spec.fields);
  }
  spec.dtype = given.dtype.value_or(ScalarType::float32);
  if (spec.dtype != ScalarType::float32 && spec.dtype != ScalarType::float16) {
    refuse("dtype: ", name_of(spec.dtype), " is not one of float32, float16");
  }
}

void resolve_caps(const Spec& given, ResolvedSpec& spec) {
  const bool dynamic = spec.layout == Layout::dynamic;
  spec.capped = given.capped.value_or(true) && !dynamic;
  spec.max_points =
      resolve_cap(given.max_points, "max_points", limits::points_per_pillar, spec.capped);
  spec.max_pillars =
      resolve_cap(given.max_pillars, "max_pillars", limits::rows_per_call, spec.capped);
  spec.keep_pillars = given.keep_pillars.value_or(KeepPillars::first);
  spec.keep_points = given.keep_points.value_or(KeepPoints::first);
  spec.seed = given.seed.value_or(0);
  if (!std::in_range<std::uint32_t>(spec.seed)) {
    refuse("seed: ", spec.seed, " is not between 0 and ", ~0U);
  }
  spec.point_map = given.point_map.value_or(false) || dynamic;
  spec.packed = given.packed.value_or(false);
  if (spec.packed && (dynamic || spec.layout == Layout::mean)) {
    refuse("packed: the ", name_of(*spec.layout), " layout has no points to pack");
  }
  spec.fixed_shape = given.fixed_shape.value_or(false);
  if (spec.fixed_shape && !spec.capped) {
    refuse("fixed_shape: ", dynamic ? "the dynamic layout" : "a spec that is not capped",
           " has no max_pillars to fill");
  }
  if (spec.fixed_shape && spec.packed) refuse("fixed_shape: packed points have no fixed shape");
}

void check_extra_field(const std::string& name, std::string_view key, const Names& fields) {
  const auto others = std::span(fields).subspan(3);
  if (!contains(others, name)) {
    refuse(key, ": ", quote(name), " is not one of the fields after x, y and z (", join(others),
           ")");
  }
}

FieldValues resolve_values(const std::optional<FieldValues>& values, std::string_view key,
                           const Names& fields) {
  if (!values) return {};
  for (const auto& [name, value] : *values) {
    check_extra_field(name, key, fields);
    if (!fits_float(value)) refuse(key, ": ", name, "=", value, " is not finite");
  }
  return *values;
}

double resolve_distance(const std::optional<double>& distance, std::string_view key) {
  if (distance && (!fits_float(*distance) || *distance < 0)) {
    refuse(key, ": ", *distance, " is not a finite distance of 0 or more");
  }
  return distance.value_or(0);
}

/// The keys that training configs set, to match their data loaders and encoders.
void resolve_training_keys(const Spec& given, ResolvedSpec& spec) {
  spec.shift = given.shift.value_or(spec.shift);
  if (!std::ranges::all_of(spec.shift, fits_float)) {
    refuse("shift: ", join(spec.shift, ","), " is not finite");
  }
  spec.tanh = given.tanh.value_or(Names{});
  check_names(spec.tanh, "tanh", limits::fields);
  for (const std::string& name : spec.tanh) check_extra_field(name, "tanh", spec.fields);
  if (contains(spec.tanh, "time_lag")) refuse("tanh: it cannot be applied to time_lag");
  spec.min_range_after_transform = given.min_range_after_transform.value_or(false);
  spec.centre_z = given.centre_z;
  if (!fits_float(spec.centre_z.value_or(0)))
    refuse("centre_z: ", *spec.centre_z, " is not finite");
  spec.time_field = given.time_field.value_or(spec.time_field);
  check_names({spec.time_field}, "time_field", 1);
  spec.default_columns = given.default_columns.value_or(Names{});
  check_names(spec.default_columns, "default_columns", limits::fields);
  if (spec.layout == Layout::dynamic)
    spec.encoder_channels = given.encoder_channels.value_or(Names{});
  check_names(spec.encoder_channels, "encoder_channels", limits::channels);
}

}  // namespace

ResolvedSpec resolve(const Spec& spec) {
  const DefaultFloatMode mode;
  const Spec given = apply_preset(spec);
  ResolvedSpec resolved;
  resolve_grid(given, resolved);
  resolve_channels(given, resolved);
  resolve_caps(given, resolved);
  resolved.scale = resolve_values(given.scale, "scale", resolved.fields);
  resolved.fill = resolve_values(given.fill, "fill", resolved.fields);
  if (resolved.fill.contains("time_lag")) refuse("fill: time_lag comes from each cloud's time lag");
  resolved.min_range = resolve_distance(given.min_range, "min_range");
  resolved.sweep_min_range = resolve_distance(given.sweep_min_range, "sweep_min_range");
  resolved.clip_z = given.clip_z.value_or(true);
  resolve_training_keys(given, resolved);
  return resolved;
}

}  // namespace pillarize
