#include "proto/spec.hpp"

#include <ranges>

#include "pillarize/spec_keys.hpp"
#include "pillarize/text.hpp"

namespace pillarize::wire {
namespace {

template <typename List, typename Repeated>
void put(const std::optional<List>& list, Repeated* to) {
  if (list) to->Assign(list->begin(), list->end());
}

void put(const std::optional<FieldValues>& values, google::protobuf::Map<std::string, double>* to) {
  if (values) to->insert(values->begin(), values->end());
}

template <typename List, typename Repeated>
void take(const Repeated& from, std::optional<List>& list) {
  if (!from.empty()) list.emplace(from.begin(), from.end());
}

}  // namespace

void encode(const Spec& spec, v1::Spec& message) {
  if (spec.preset) message.set_preset(*spec.preset);
  put(spec.range, message.mutable_range());
  put(spec.voxel_size, message.mutable_voxel_size());
  put(spec.grid_size, message.mutable_grid_size());
  if (spec.max_points) message.set_max_points(*spec.max_points);
  if (spec.max_pillars) message.set_max_pillars(*spec.max_pillars);
  put(spec.fields, message.mutable_fields());
  if (spec.layout) message.set_layout(std::string(name_of(*spec.layout)));
  put(spec.channels, message.mutable_channels());
  if (spec.dtype) message.set_dtype(std::string(name_of(*spec.dtype)));
  if (spec.fixed_shape) message.set_fixed_shape(*spec.fixed_shape);
  if (spec.point_map) message.set_point_map(*spec.point_map);
  put(spec.scale, message.mutable_scale());
  put(spec.fill, message.mutable_fill());
  if (spec.min_range) message.set_min_range(*spec.min_range);
  if (spec.sweep_min_range) message.set_sweep_min_range(*spec.sweep_min_range);
  if (spec.clip_z) message.set_clip_z(*spec.clip_z);
  if (spec.packed) message.set_packed(*spec.packed);
  if (spec.capped) message.set_capped(*spec.capped);
  if (spec.keep_pillars) message.set_keep_pillars(std::string(name_of(*spec.keep_pillars)));
  if (spec.keep_points) message.set_keep_points(std::string(name_of(*spec.keep_points)));
  if (spec.seed) message.set_seed(*spec.seed);
  put(spec.shift, message.mutable_shift());
  put(spec.tanh, message.mutable_tanh());
  if (spec.min_range_after_transform) {
    message.set_min_range_after_transform(*spec.min_range_after_transform);
  }
  if (spec.centre_z) message.set_centre_z(*spec.centre_z);
  if (spec.time_field) message.set_time_field(*spec.time_field);
  put(spec.default_columns, message.mutable_default_columns());
  put(spec.encoder_channels, message.mutable_encoder_channels());
}

Spec decode(const v1::Spec& message) {
  Spec spec;
  if (message.has_preset()) spec.preset = message.preset();
  take(message.range(), spec.range, "range");
  take(message.voxel_size(), spec.voxel_size, "voxel_size");
  take(message.grid_size(), spec.grid_size, "grid_size");
  if (message.has_max_points()) spec.max_points = message.max_points();
  if (message.has_max_pillars()) spec.max_pillars = message.max_pillars();
  take(message.fields(), spec.fields);
  if (message.has_layout()) set_key(spec, "layout", message.layout());
  take(message.channels(), spec.channels);
  if (message.has_dtype()) set_key(spec, "dtype", message.dtype());
  if (message.has_fixed_shape()) spec.fixed_shape = message.fixed_shape();
  if (message.has_point_map()) spec.point_map = message.point_map();
  take(message.scale(), spec.scale);
  take(message.fill(), spec.fill);
  if (message.has_min_range()) spec.min_range = message.min_range();
  if (message.has_sweep_min_range()) spec.sweep_min_range = message.sweep_min_range();
  if (message.has_clip_z()) spec.clip_z = message.clip_z();
  if (message.has_packed()) spec.packed = message.packed();
  if (message.has_capped()) spec.capped = message.capped();
  if (message.has_keep_pillars()) set_key(spec, "keep_pillars", message.keep_pillars());
  if (message.has_keep_points()) set_key(spec, "keep_points", message.keep_points());
  if (message.has_seed()) spec.seed = message.seed();
  take(message.shift(), spec.shift, "shift");
  take(message.tanh(), spec.tanh);
  if (message.has_min_range_after_transform()) {
    spec.min_range_after_transform = message.min_range_after_transform();
  }
  if (message.has_centre_z()) spec.centre_z = message.centre_z();
  if (message.has_time_field()) spec.time_field = message.time_field();
  take(message.default_columns(), spec.default_columns);
  take(message.encoder_channels(), spec.encoder_channels);
  return spec;
}

const Spec& find_model(const std::map<std::string, Spec>& models, const std::string& name) {
  if (const auto found = models.find(name); found != models.end()) return found->second;
  throw InvalidArgument("there is no model " + quote(name) + "; this server has " +
                        (models.empty() ? "none" : join(models | std::views::keys)));
}

}  // namespace pillarize::wire
