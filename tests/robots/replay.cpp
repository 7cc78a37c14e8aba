// Feeds the example a drive from standard input, and writes each canvas to standard output.
// test_recordings.py, which makes the drive, compares them with those from its recording.

#include <iostream>
#include <map>

#include "rig_front_end.hpp"
#include "ros2_messages.hpp"
#include "support/device_memory.hpp"

namespace {

using namespace pillarize;
using namespace pillarize::test;

template <typename T>
T read() {
  T value{};
  std::cin.read(reinterpret_cast<char*>(&value), sizeof value);
  return value;
}

Transform read_pose() {
  ros2::TransformStamped message;
  message.transform = read<decltype(message.transform)>();
  return pose_of(message);
}

/// Knows the vehicle's pose at each cloud's stamp, as tf2 would.
struct Tf {
  std::map<std::string, Transform> mountings;
  std::map<std::int64_t, Transform> poses;

  // NOLINTBEGIN(*-identifier-naming): tf2's name.
  Transform lookupTransform(const char* /*target*/, const char* /*source*/, ros2::Time at) const {
    return poses.at(nanoseconds_of(at));
  }
  Transform lookupTransform(const char* /*target*/, ros2::Time now, const std::string& sensor,
                            ros2::Time then, const char* /*fixed*/) const {
    const std::int64_t from = nanoseconds_of(then), to = nanoseconds_of(now);
    if (from == to) return mountings.at(sensor);
    return compose(relative_pose(poses.at(to), poses.at(from)), mountings.at(sensor));
  }
  // NOLINTEND(*-identifier-naming)
};

auto read_cloud(const std::string& sensor, Tf& tf) {
  const auto message = std::make_shared<ros2::PointCloud2>();
  message->header = {read<ros2::Time>(), sensor};
  tf.poses[nanoseconds_of(message->header)] = read_pose();
  tf.mountings[sensor] = read_pose();
  message->width = read<std::uint32_t>();
  message->data.resize(std::size_t{message->width} * message->point_step);
  std::cin.read(reinterpret_cast<char*>(message->data.data()), std::ssize(message->data));
  return message;
}

}  // namespace

int main() {  // NOLINT(*-exception-escape)
  const auto weights = read<std::array<float, 10>>();
  const Encoder encoder({{.weights = {weights.begin(), weights.end()}, .bias = {0, 0}}});
  const Spec spec{.preset = "kitti", .fields = {{"x", "y", "z", "intensity", "time_lag"}}};
  Tf tf;
  RigFrontEnd node(tf, spec, encoder);
  while (std::cin.peek() != EOF) {
    const auto front = read_cloud("front", tf);
    const Tensor canvas = copy_to(Device::cpu(), node.on_clouds(front, read_cloud("rear", tf)));
    std::cout.write(static_cast<const char*>(canvas.data), std::ssize(canvas.bytes()));
  }
}
