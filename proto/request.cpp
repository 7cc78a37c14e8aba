#include "proto/request.hpp"

#include <algorithm>

#include "pillarize/columns.hpp"
#include "pillarize/error.hpp"
#include "pillarize/ros.hpp"

namespace pillarize::wire {
namespace {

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
  if (const auto& rows = cloud.transform)
    message.mutable_transform()->Add(rows->begin(), rows->end());
  message.set_time_lag(cloud.time_lag);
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
  return repair_extent(std::move(cloud));
}

Cloud decode(const v1::Cloud& message, const Piece& points, const ResolvedSpec& spec) {
  if (message.has_layout() && !message.columns().empty()) {
    throw InvalidArgument("a cloud has both a layout and columns; give one of them");
  }
  std::vector<std::string> columns(message.columns().begin(), message.columns().end());
  if (columns.empty() && !message.has_layout()) columns.resize(unnamed_widths(spec).front());
  Cloud cloud = message.has_layout() ? decode(message.layout(), points.bytes)
                                     : Cloud::packed(points.bytes, ScalarType::float32, columns);
  take(message.transform(), cloud.transform, "transform");
  cloud.time_lag = message.time_lag();
  cloud.owner = points.owner;
  return cloud;
}

}  // namespace

Pieces encode(std::span<const Frame> frames, v1::VoxelizeRequest& header) {
  Pieces points;
  for (const Frame& frame : frames) {
    v1::Frame& entry = *header.add_frames();
    for (const Cloud& cloud : frame.clouds) {
      encode(cloud, *entry.add_clouds());
      // A server would take what follows a single row, or none, for points that were not counted.
      const bool has_rows = cloud.width > 0 && cloud.height > 1;
      const std::size_t row = std::min(cloud.data.size(), cloud.size() * cloud.point_step);
      points.push_back({has_rows ? cloud.data : cloud.data.first(row), cloud.owner});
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
                     const Spreader& spread, std::function<void()>* later) {
  Pieces points;
  for (Blob& blob : parse(message, header, {v1::VoxelizeRequest::kPointsFieldNumber}, allocator,
                          spread, later)) {
    points.push_back(std::move(blob.piece));
  }
  return points;
}

std::vector<Frame> decode(const v1::VoxelizeRequest& header, const Pieces& points,
                          const ResolvedSpec& spec) {
  std::vector<Frame> frames;
  if (header.frames().empty()) {
    for (const Piece& piece : points) {
      frames.emplace_back(decode(v1::Cloud::default_instance(), piece, spec));
    }
    return frames;
  }

  std::size_t clouds = 0;
  for (const v1::Frame& frame : header.frames()) clouds += frame.clouds_size();
  if (clouds != points.size()) {
    throw InvalidArgument("the frames list " + std::to_string(clouds) + " clouds, but points has " +
                          std::to_string(points.size()) + " entries");
  }
  auto next = points.begin();
  for (const v1::Frame& entry : header.frames()) {
    Frame& frame = frames.emplace_back();
    for (const v1::Cloud& cloud : entry.clouds()) {
      frame.clouds.push_back(decode(cloud, *next++, spec));
    }
  }
  return frames;
}

}  // namespace pillarize::wire
