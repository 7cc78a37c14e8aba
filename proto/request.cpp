#include "proto/request.hpp"

#include <algorithm>
#include <array>
#include <optional>

#include "pillarize/error.hpp"
#include "pillarize/spec_keys.hpp"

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

template <typename T, std::size_t count, typename Repeated>
void take(const Repeated& from, std::optional<std::array<T, count>>& list, const char* name) {
  if (from.empty()) return;
  if (from.size() != static_cast<int>(count)) {
    throw InvalidArgument(std::string(name) + " needs " + std::to_string(count) +
                          " numbers, but has " + std::to_string(from.size()));
  }
  std::copy(from.begin(), from.end(), list.emplace().begin());
}

void encode(const Cloud& cloud, v1::Cloud& message) {
  v1::PointLayout& layout = *message.mutable_layout();
  layout.set_width(cloud.width);
  layout.set_height(cloud.height);
  layout.set_point_step(cloud.point_step);
  layout.set_row_step(cloud.row_step);
  for (const Field& field : cloud.fields) {
    v1::Field& entry = *layout.add_fields();
    entry.set_name(field.name);
    entry.set_offset(field.offset);
    entry.set_type(static_cast<v1::ScalarType>(field.type));
  }
  put(cloud.transform, message.mutable_transform());
  message.set_time_lag(cloud.time_lag);
}

/// Leaves out whatever follows the cloud in its buffer.
Bytes used_bytes(const Cloud& cloud) {
  if (cloud.size() == 0) return {};
  const std::size_t row = std::max(cloud.row_step, cloud.width * cloud.point_step);
  if (row > cloud.data.size() / cloud.height) return cloud.data;
  return cloud.data.first(row * cloud.height);
}

Cloud decode(const v1::PointLayout& layout, Bytes bytes) {
  Cloud cloud{.data = bytes,
              .width = layout.width(),
              .height = layout.has_height() ? layout.height() : 1,
              .point_step = layout.point_step(),
              .row_step = layout.row_step()};
  for (const v1::Field& field : layout.fields()) {
    if (field.type() == v1::SCALAR_TYPE_UNSPECIFIED || !v1::ScalarType_IsValid(field.type())) {
      throw InvalidArgument("field '" + field.name() + "' has type " +
                            std::to_string(field.type()) + ", which is no ScalarType");
    }
    cloud.fields.push_back({field.name(), field.offset(), static_cast<ScalarType>(field.type())});
  }
  return cloud;
}

Cloud decode(const v1::Cloud& message, const Piece& points, const ResolvedSpec& spec) {
  if (message.has_layout() && !message.columns().empty()) {
    throw InvalidArgument("a cloud has both a layout and columns; give one of them");
  }
  std::vector<std::string> columns(message.columns().begin(), message.columns().end());
  if (columns.empty() && !message.has_layout()) columns.resize(spec.fields.size());
  Cloud cloud = message.has_layout() ? decode(message.layout(), points.bytes)
                                     : Cloud::packed(points.bytes, ScalarType::float32, columns);
  take(message.transform(), cloud.transform, "transform");
  cloud.time_lag = message.time_lag();
  cloud.owner = points.owner;
  return cloud;
}

Spec spec_of(const v1::VoxelizeRequest& header, const std::map<std::string, Spec>& models) {
  Spec spec = wire::decode(header.spec());
  if (header.model().empty()) return spec;
  const auto model = models.find(header.model());
  if (model != models.end()) return merge(model->second, spec);
  std::string names;
  for (const auto& entry : models) names += (names.empty() ? "" : ", ") + entry.first;
  throw InvalidArgument("there is no model '" + header.model() + "'; this server has " +
                        (names.empty() ? "none" : names));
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
  return spec;
}

Pieces encode(std::span<const Frame> frames, v1::VoxelizeRequest& header) {
  Pieces points;
  for (const Frame& frame : frames) {
    v1::Frame& entry = *header.add_frames();
    for (const Cloud& cloud : frame.clouds) {
      if (cloud.device.is_cuda()) {
        throw InvalidArgument("a client sends points from host memory, but a cloud is on " +
                              cloud.device.name());
      }
      encode(cloud, *entry.add_clouds());
      points.push_back({used_bytes(cloud), cloud.owner});
    }
  }
  return points;
}

Pieces serialize_request(const v1::VoxelizeRequest& header, const Pieces& points) {
  std::vector<Blob> blobs;
  blobs.reserve(points.size());
  for (const Piece& piece : points) {
    blobs.push_back({v1::VoxelizeRequest::kPointsFieldNumber, piece});
  }
  return serialize(header, blobs);
}

Pieces parse_request(Parts message, v1::VoxelizeRequest& header, const Allocator& allocator,
                     std::function<void()>* later) {
  Pieces points;
  for (Blob& blob :
       parse(message, header, {v1::VoxelizeRequest::kPointsFieldNumber}, allocator, later)) {
    points.push_back(std::move(blob.piece));
  }
  return points;
}

Batch decode(const v1::VoxelizeRequest& header, const Pieces& points,
             const std::map<std::string, Spec>& models) {
  Batch batch{.spec = resolve(spec_of(header, models))};
  if (header.frames().empty()) {
    for (const Piece& piece : points) {
      batch.frames.emplace_back(decode(v1::Cloud::default_instance(), piece, batch.spec));
    }
    return batch;
  }

  std::size_t clouds = 0;
  for (const v1::Frame& frame : header.frames()) clouds += frame.clouds_size();
  if (clouds != points.size()) {
    throw InvalidArgument("the frames list " + std::to_string(clouds) + " clouds, but points has " +
                          std::to_string(points.size()) + " entries");
  }
  auto next = points.begin();
  for (const v1::Frame& entry : header.frames()) {
    Frame& frame = batch.frames.emplace_back();
    for (const v1::Cloud& cloud : entry.clouds()) {
      frame.clouds.push_back(decode(cloud, *next++, batch.spec));
    }
  }
  return batch;
}

}  // namespace pillarize::wire
