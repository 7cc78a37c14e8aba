#pragma once

#include <memory>
#include <span>
#include <utility>
#include <vector>

#include "pillarize/cloud.hpp"
#include "pillarize/pose.hpp"

/// Templates over ROS's messages, so that nothing here needs ROS to build.
namespace pillarize {

/// Mends what drivers commonly leave wrong. A cloud with data, but a width or height of 0, becomes
/// one row, and is refused unless the data is whole points. The step of a single row is ignored.
/// Data with whole points beyond those that the width and height count is refused.
Cloud repair_extent(Cloud cloud);

/// A copy, in host memory, of a cloud whose values have the other byte order.
Cloud swap_bytes(Cloud cloud);

/// Gives a cloud the data at an address, on the GPU or the host, of the size that it describes.
void point_at(Cloud& cloud, const void* address);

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
/// `data` is a container, or a pointer that may be to GPU memory, as in Autoware's CudaPointCloud2.
/// Given a shared pointer to the message, the cloud keeps it alive.
template <typename Message>
Cloud from_point_cloud2(const Message& message) {
  if constexpr (requires { message.use_count(); }) {
    Cloud cloud = from_point_cloud2(*message);
    if (!cloud.owner) cloud.owner = std::make_shared<Message>(message);
    return cloud;
  } else {
    Cloud cloud{.width = message.width,
                .height = message.height,
                .point_step = message.point_step,
                .row_step = message.row_step,
                .fields = from_point_fields(message.fields)};
    if constexpr (requires { message.data.size(); }) {
      cloud.data = std::as_bytes(std::span(message.data.data(), message.data.size()));
    } else if constexpr (requires { message.data.get(); }) {
      point_at(cloud, message.data.get());
    } else {
      point_at(cloud, message.data);
    }
    cloud = repair_extent(std::move(cloud));
    return message.is_bigendian ? swap_bytes(std::move(cloud)) : cloud;
  }
}

/// The same, with the sensor's mounting as anything that pose_of() takes.
template <typename Message, typename Mounting>
Cloud from_point_cloud2(const Message& message, const Mounting& mounting) {
  Cloud cloud = from_point_cloud2(message);
  cloud.transform = pose_of(mounting);
  return cloud;
}

}  // namespace pillarize
