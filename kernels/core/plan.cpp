#include "core/plan.hpp"

#include <algorithm>
#include <bit>
#include <limits>
#include <random>
#include <ranges>

#include "core/channels.hpp"
#include "core/float_mode.hpp"

namespace pillarize {
namespace {

constexpr std::uint32_t no_cap = std::numeric_limits<std::int32_t>::max();

Axis make_axis(const ResolvedSpec& spec, std::size_t axis) {
  const double min = spec.range[axis];
  const double size = spec.voxel_size[axis];
  const double centre = axis == 2 && spec.centre_z ? *spec.centre_z : size / 2 + min;
  return {.min = static_cast<float>(min),
          .size = static_cast<float>(size),
          .cells = static_cast<float>(spec.grid_size[axis]),
          .first_centre = static_cast<float>(centre)};
}

std::uint32_t index_bits(std::int64_t cells) {
  return std::bit_width(static_cast<std::uint64_t>(cells - 1));
}

std::uint8_t plane_of(const std::string& channel, const std::vector<std::string>& fields) {
  const auto field = std::ranges::find(fields, channel);
  if (field != fields.end()) return field - fields.begin();
  return fields.size() + (std::ranges::find(derived_names, channel) - derived_names.begin());
}

std::uint64_t process_seed() {
  static const std::uint64_t seed = [] {
    std::random_device source;
    return std::uniform_int_distribution<std::uint64_t>()(source);
  }();
  return seed;
}

Rows rows_of(const ResolvedSpec& spec, const Outputs& outputs) {
  if (spec.packed) return Rows::packed;
  if (spec.layout == Layout::dynamic || outputs.features != 0) return Rows::none;
  if (spec.layout == Layout::mean) return Rows::mean;
  return outputs.compact ? Rows::packed : Rows::slots;
}

}  // namespace

Grid make_grid(const ResolvedSpec& spec) {
  const DefaultFloatMode mode;
  const std::uint32_t y_shift = index_bits(spec.grid_size[0]);
  const std::uint32_t z_shift = y_shift + index_bits(spec.grid_size[1]);
  return {.x = make_axis(spec, 0),
          .y = make_axis(spec, 1),
          .z = make_axis(spec, 2),
          .y_shift = y_shift,
          .z_shift = z_shift,
          .key_bits = z_shift + index_bits(spec.grid_size[2]),
          .clip_z = spec.clip_z,
          .hash_seed = process_seed()};
}

Plan make_plan(const ResolvedSpec& spec, const Outputs& outputs,
               const std::optional<Encoder>& encoder) {
  const Result shapes = outline(spec, outputs, {1, 1, 1, 1});
  Plan plan{spec, outputs, encoder, make_grid(spec), {}, {}};
  Format& format = plan.format;
  format.rows = rows_of(spec, outputs);
  const bool left_to_expand = format.rows == Rows::packed && !spec.packed;
  format.half = spec.dtype == ScalarType::float16 && !left_to_expand;
  format.fixed_shape = spec.fixed_shape && !outputs.compact;
  format.point_map = spec.point_map;
  format.capped = spec.capped;
  format.keep_pillars = spec.capped ? spec.keep_pillars : KeepPillars::first;
  format.keep_points = spec.capped ? spec.keep_points : KeepPoints::first;
  format.needs_mean = format.rows == Rows::mean;
  format.fields = spec.fields.size();
  format.max_points = spec.capped ? spec.max_points : no_cap;
  format.max_pillars = spec.capped ? spec.max_pillars : no_cap;
  format.seed = spec.seed;
  format.features = outputs.features;

  const auto& channels = left_to_expand ? spec.fields : spec.channels;
  for (const std::string& channel : channels) {
    const std::uint32_t plane = plan.planes.emplace_back(plane_of(channel, spec.fields));
    format.needs_mean |= plane >= format.fields && plane < format.fields + first_centre_plane;
    format.needs_distances |= plane >= format.fields + first_distance_plane;
  }
  format.decorated = channels != spec.fields;
  format.channels = channels.size();
  format.planes_in_order = std::ranges::equal(plan.planes, std::views::iota(0U, format.channels));
  format.slot_bytes = format.channels * (format.half ? 2 : 4);
  format.row_bytes = format.rows == Rows::packed ? 0 : shapes.voxels.bytes().size();
  return plan;
}

}  // namespace pillarize
