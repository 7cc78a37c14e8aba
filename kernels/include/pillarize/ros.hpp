#pragma once

#include <span>
#include <vector>

#include "pillarize/cloud.hpp"

/// Templates over ROS's messages, so that nothing here needs ROS to build.
namespace pillarize {

/// Mends what drivers commonly leave wrong. A cloud with data, but a width or height of 0, becomes
/// one row, and is refused unless the data is whole points. The step of a single row is ignored.
Cloud repair_extent(Cloud cloud);

/// A copy, in host memory, of a cloud whose values have the other byte order.
Cloud swap_bytes(Cloud cloud);

/// The PointFields that hold one number each. Padding and arrays are left out.
template <typename PointFields>
std::vector<Field> from_point_fields(const PointFields& all) {
  constexpr int boolean = 11;  // The types before it have ScalarType's numbers.
  std::vector<Field> fields;
  for (const auto& field : all) {
    if (field.name == "_" || field.count > 1 || field.datatype < 1 || field.datatype > boolean) {
      continue;
    }
    const auto type = field.datatype == boolean ? ScalarType::uint8 : ScalarType(field.datatype);
    fields.push_back({{field.name.begin(), field.name.end()}, field.offset, type});
  }
  return fields;
}

/// Views a sensor_msgs/PointCloud2, or anything with its members. Only big-endian data is copied.
template <typename Message>
Cloud from_point_cloud2(const Message& message) {
  const Cloud cloud = repair_extent({
      .data = std::as_bytes(std::span(message.data.data(), message.data.size())),
      .width = message.width,
      .height = message.height,
      .point_step = message.point_step,
      .row_step = message.row_step,
      .fields = from_point_fields(message.fields),
  });
  return message.is_bigendian ? swap_bytes(cloud) : cloud;
}

}  // namespace pillarize
