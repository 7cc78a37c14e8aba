#pragma once

#include <cstdint>
#include <string>
#include <vector>

/// Stand-ins with the members of ROS 2's generated messages.
namespace pillarize::test::ros2 {

struct Time {
  std::int32_t sec = 0;
  std::uint32_t nanosec = 0;
};

struct Header {
  Time stamp;
  std::string frame_id;
};

struct PointField {
  std::string name;
  std::uint32_t offset = 0;
  std::uint8_t datatype = 7;
  std::uint32_t count = 1;
};

struct PointCloud2 {
  Header header;
  std::uint32_t height = 1, width = 0;
  std::vector<PointField> fields{{"x", 0}, {"y", 4}, {"z", 8}, {"intensity", 12}};
  bool is_bigendian = false;
  std::uint32_t point_step = 16, row_step = 0;
  std::vector<std::uint8_t> data;
};

struct Vector3 {
  double x = 0, y = 0, z = 0;
};

struct Quaternion {
  double x = 0, y = 0, z = 0, w = 1;
};

struct TransformStamped {
  Header header;
  struct {
    Vector3 translation;
    Quaternion rotation;
  } transform;
};

}  // namespace pillarize::test::ros2
