// The adapter and the example, with ROS 1's own messages and tf2.

#include <gmock/gmock.h>
#include <nav_msgs/Odometry.h>
#include <sensor_msgs/point_cloud2_iterator.h>
#include <tf2/buffer_core.h>

#include <algorithm>
#include <boost/make_shared.hpp>

#include "rig_front_end.hpp"
#include "support/device_memory.hpp"

namespace pillarize::test {
namespace {

geometry_msgs::TransformStamped link(const char* parent, const char* child, double x,
                                     ros::Time stamp) {
  geometry_msgs::TransformStamped message;
  message.header.frame_id = parent;
  message.header.stamp = stamp;
  message.child_frame_id = child;
  message.transform.translation.x = x;
  message.transform.rotation.w = 1;
  return message;
}

sensor_msgs::PointCloud2ConstPtr one_point(const char* frame, ros::Time stamp, double x) {
  const auto message = boost::make_shared<sensor_msgs::PointCloud2>();
  message->header.frame_id = frame;
  message->header.stamp = stamp;
  sensor_msgs::PointCloud2Modifier modifier(*message);
  modifier.setPointCloud2FieldsByString(1, "xyz");
  modifier.resize(1);
  *sensor_msgs::PointCloud2Iterator<float>(*message, "x") = static_cast<float>(x);
  return message;
}

TEST(Ros1, PosesAndStampsAreTakenAsTheyAre) {
  nav_msgs::Odometry odometry;
  odometry.header.stamp = ros::Time(1'700'000'000, 5);
  auto& [position, orientation] = odometry.pose.pose;
  position.y = 2;
  orientation.x = 0.6;
  orientation.w = 0.8;
  EXPECT_EQ(pose_of(odometry), make_pose({0.8, 0.6, 0, 0}, {0, 2, 0}));
  EXPECT_EQ(nanoseconds_of(odometry.header), 1'700'000'000'000'000'005);
}

TEST(Ros1, TheExamplePutsAPostInOneCellOfTheCanvas) {
  // The vehicle drives at 10 m/s towards a post at x = 30.03.
  const auto at = [](double seconds) { return ros::Time(100 + seconds); };
  tf2::BufferCore tf;
  tf.setTransform(link("base_link", "front", 2, {}), "test", true);
  tf.setTransform(link("base_link", "rear", -1, {}), "test", true);
  tf.setTransform(link("odom", "base_link", 0, at(0)), "test");
  tf.setTransform(link("odom", "base_link", 10, at(1)), "test");
  const Spec spec{.preset = "kitti", .fields = {{"x", "y", "z", "time_lag"}}};
  const Encoder oldest_lag({{.weights = {0, 0, 0, 1}, .bias = {0}}});
  RigFrontEnd node(tf, spec, oldest_lag);

  Tensor canvas;
  for (int step = 0; step < 7; ++step) {
    canvas = node.on_clouds(one_point("front", at(0.1 * step), 28.03 - step),
                            one_point("rear", at(0.1 * step + 0.03), 30.73 - step));
  }
  canvas = copy_to(Device::cpu(), canvas);
  const std::span<float> cells = canvas.values<float>();
  EXPECT_EQ(std::ranges::count(cells, 0), cells.size() - 1);
  EXPECT_NEAR(cells[248 * 432 + 148], 0.43, 1e-6);
}

}  // namespace
}  // namespace pillarize::test
