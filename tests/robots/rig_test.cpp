// Rigs in Sweeps, and ROS 2's messages as stand-ins.

#include <gmock/gmock.h>

#include <algorithm>
#include <cstring>
#include <limits>

#include "pillarize/ros.hpp"
#include "pillarize/sweeps.hpp"
#include "ros2_messages.hpp"
#include "support/device_memory.hpp"
#include "support/environment.hpp"
#include "support/reference.hpp"

namespace pillarize::test {
namespace {

using testing::ElementsAre;

constexpr std::int64_t ms = 1'000'000;
const Spec kitti{.preset = "kitti"};
const Transform still = make_pose({1, 0, 0, 0}, {});

ros2::PointCloud2 message_of(const std::vector<float>& points) {
  ros2::PointCloud2 message{.width = static_cast<std::uint32_t>(points.size() / 4)};
  message.data.resize(message.row_step = message.width * message.point_step);
  std::memcpy(message.data.data(), points.data(), message.data.size());
  return message;
}

void expect_points(const Frame& frame, const std::vector<float>& points, Device device = {}) {
  const Result out = copy_to(Device::cpu(), Voxelizer(kitti, device)(frame));
  const std::vector<Frame> packed{Cloud::packed(points, 4)};
  EXPECT_TRUE(same(out, reference(kitti, packed)));
}

TEST(Rig, KeepsEachSensorsMountingAndOffset) {
  // A post stands at x = 20. The vehicle drives 1 m a sweep, and its rear sensor looks backwards.
  Sweeps sweeps(3);
  Frame frame;
  for (int step = 0; step < 4; ++step) {
    const auto x = static_cast<float>(step);
    const std::vector<float> ahead{18 - x, 0.5, 0}, behind{x - 21, -0.5, 0};
    Frame rig({Cloud::packed(ahead, {"x", "y", "z"}), Cloud::packed(behind, {"x", "y", "z"})});
    rig.clouds[0].transform = make_pose({1, 0, 0, 0}, {2, 0, 0});
    rig.clouds[1].transform = make_pose({0, 0, 0, 1}, {-1, 0, 0});
    rig.clouds[1].time_lag = 0.03125;
    frame = sweeps.push(rig, make_pose({1, 0, 0, 0}, {x, 0, 0}), 125 * ms * step);
  }
  const Spec spec{.preset = "kitti", .max_points = 6, .fields = {{"x", "y", "z", "time_lag"}}};
  const Result out = Voxelizer(spec, Device::cpu())(frame);
  std::vector<float> expected;
  for (const float lag : {0.F, 0.03125F, 0.125F, 0.15625F, 0.25F, 0.28125F}) {
    expected.insert(expected.end(), {17, 0.5, 0, lag});
  }
  EXPECT_THAT(out.voxels.values<float>(), testing::ElementsAreArray(expected));
}

TEST(Rig, StartsAgainAfterAGap) {
  const auto sizes = [](Sweeps sweeps) {
    std::vector<std::size_t> all;
    for (const std::int64_t stamp : {0, 1000, 2001, 2100, 62'100}) {
      all.push_back(sweeps.push(Cloud{}, still, stamp * ms).clouds.size());
    }
    return all;
  };
  EXPECT_THAT(sizes(Sweeps(4)), ElementsAre(1, 2, 1, 2, 1));
  EXPECT_THAT(sizes(Sweeps(4, {.max_gap = 0.5})), ElementsAre(1, 1, 1, 2, 1));
  EXPECT_THAT(sizes(Sweeps(4, {.max_gap = std::numeric_limits<double>::infinity()})),
              ElementsAre(1, 2, 3, 4, 4));
  EXPECT_THROW(Sweeps(4, {.max_gap = 0}), InvalidArgument);
}

TEST(Rig, KeepsTheCountOfLivePointsThatASweepHad) {
  const std::vector<float> points{5, 1, 0, 0, 6, 1, 0, 0};
  std::int32_t live = 1;
  Cloud cloud = Cloud::packed(points, 4);
  cloud.live_points = &live;
  Sweeps sweeps(2);
  sweeps.push(cloud, still, 0);
  live = 2;
  const Frame frame = sweeps.push(cloud, still, ms);
  EXPECT_EQ(*frame.clouds[0].live_points, 2);
  EXPECT_EQ(*frame.clouds[1].live_points, 1);
}

TEST(Ros2, AMessageIsReadInPlaceAndKeptByItsPointer) {
  const std::vector<float> points = random_scan(1000, 4, 1);
  auto message = std::make_shared<const ros2::PointCloud2>(message_of(points));
  const void* data = message->data.data();
  const Frame frame =
      Sweeps(2).push(from_point_cloud2(message), ros2::TransformStamped{}, message->header);
  message.reset();
  EXPECT_EQ(frame.clouds[0].data.data(), data);
  expect_points(frame, points);
}

TEST(Ros2, WhatDriversGetWrongIsRepairedOrRefused) {
  const std::vector<float> points = random_scan(1000, 4, 2);
  ros2::PointCloud2 message = message_of(points);
  message.row_step = message.width;
  expect_points(from_point_cloud2(message), points);
  message.width = 0;
  expect_points(from_point_cloud2(message), points);
  message.is_bigendian = true;
  for (auto at = message.data.begin(); at != message.data.end(); at += 4) std::reverse(at, at + 4);
  expect_points(from_point_cloud2(message), points);
  message.data.pop_back();
  EXPECT_THROW(from_point_cloud2(message), InvalidArgument);
  expect_points(from_point_cloud2(ros2::PointCloud2{}), {});
}

/// As Autoware's CudaPointCloud2: a pointer hides the vector.
struct CudaPointCloud2 : ros2::PointCloud2 {
  std::unique_ptr<const std::uint8_t[], void (*)(const std::uint8_t*)> data;
};

CudaPointCloud2 at_address(const std::vector<float>& points, const void* address) {
  return {message_of(points), {static_cast<const std::uint8_t*>(address), [](auto*) {}}};
}

TEST(Ros2, APointerNeedNotBeToAGpu) {
  const std::vector<float> points = random_scan(1000, 4, 3);
  const CudaPointCloud2 message = at_address(points, points.data());
  if (PILLARIZE_CUDA) {
    expect_points(from_point_cloud2(message), points);
  } else {
    EXPECT_THROW(from_point_cloud2(message), DeviceUnavailable);
  }
  EXPECT_THROW(from_point_cloud2(at_address(points, nullptr)), InvalidArgument);
}

TEST(CudaRig, CloudsStayOnTheGpuAndAreCopiedOnce) {
  SKIP_WITHOUT_GPU();
  constexpr Device gpu = Device::cuda();
  Sweeps on_host(3), on_gpu(3), uploading(3, {.device = gpu}), downloading(3, {.device = Device()});
  const void* newest = nullptr;
  for (unsigned step = 0; step < 8; ++step) {
    const std::vector<float> points = random_scan(20'000 + step, 4, step);
    const Transform pose = make_pose({1, 0, 0, 0.01 * step}, {0.5 * step, 0, 0});
    const std::vector<Frame> expected{on_host.push(Cloud::packed(points, 4), pose, step * ms)};

    std::vector<Frame> source = copy_to(gpu, {Frame(Cloud::packed(points, 4))});
    const Cloud cloud = from_point_cloud2(at_address(points, source[0].clouds[0].data.data()));
    ASSERT_EQ(cloud.device, gpu);
    const std::vector<Frame> frames{on_gpu.push(cloud, pose, step * ms),
                                    uploading.push(Cloud::packed(points, 4), pose, step * ms),
                                    downloading.push(cloud, pose, step * ms)};
    EXPECT_NE(frames[0].clouds[0].data.data(), cloud.data.data());
    if (step > 0) {
      EXPECT_EQ(frames[0].clouds[1].data.data(), newest);
    }
    newest = frames[0].clouds[0].data.data();
    for (const Frame& frame : frames) {
      const Result out = Voxelizer(kitti, gpu)(frame);
      EXPECT_EQ(out.coords.device.is_cuda(), &frame != &frames[2]);
      EXPECT_TRUE(same(copy_to(Device::cpu(), out), reference(kitti, expected)));
    }
  }
}

}  // namespace
}  // namespace pillarize::test
