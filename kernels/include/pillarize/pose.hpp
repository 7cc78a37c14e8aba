#pragma once

#include <array>
#include <concepts>
#include <cstdint>

#include "pillarize/cloud.hpp"

/// Poses and stamps, from numbers or from the messages of ROS 1 and 2.
namespace pillarize {

/// The pose with this rotation, a quaternion (w, x, y, z) of any length, and this position.
Transform make_pose(const std::array<double, 4>& rotation, const std::array<double, 3>& position);

/// The transform that applies `first`, and then `second`.
Transform compose(const Transform& second, const Transform& first);

/// From the coordinates of `pose` to those of `reference`. Both are rigid, and in one world.
Transform relative_pose(const Transform& reference, Transform pose);

/// A geometry_msgs Transform or Pose, or a message around one: TransformStamped, PoseStamped,
/// PoseWithCovarianceStamped or Odometry.
template <typename Message>
Transform pose_of(const Message& message) {
  const auto make = [](const auto& q, const auto& p) {
    return make_pose({q.w, q.x, q.y, q.z}, {p.x, p.y, p.z});
  };
  if constexpr (std::same_as<Message, Transform>) {
    return message;
  } else if constexpr (requires { message.transform; }) {
    return pose_of(message.transform);
  } else if constexpr (requires { message.pose; }) {
    return pose_of(message.pose);
  } else if constexpr (requires { message.rotation; }) {
    return make(message.rotation, message.translation);
  } else {
    return make(message.orientation, message.position);
  }
}

/// A builtin_interfaces/Time, an rclcpp::Time, a ros::Time, or a header that holds one.
template <typename Stamp>
std::int64_t nanoseconds_of(const Stamp& stamp) {
  constexpr std::int64_t second = 1'000'000'000;
  if constexpr (std::integral<Stamp>) {
    return stamp;
  } else if constexpr (requires { stamp.stamp; }) {
    return nanoseconds_of(stamp.stamp);
  } else if constexpr (requires { stamp.nanoseconds(); }) {
    return stamp.nanoseconds();
  } else if constexpr (requires { stamp.nsec; }) {
    return stamp.sec * second + stamp.nsec;
  } else {
    return stamp.sec * second + stamp.nanosec;
  }
}

}  // namespace pillarize
