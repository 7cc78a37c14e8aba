#pragma once

#include <pillarize/ros.hpp>
#include <pillarize/sweeps.hpp>
#include <pillarize/voxelizer.hpp>
#include <utility>

/// The heart of a node that takes two LiDARs to a detector's canvas. `Tf` is a tf2_ros::Buffer.
template <typename Tf>
class RigFrontEnd {
 public:
  RigFrontEnd(const Tf& tf, const pillarize::Spec& spec, pillarize::Encoder encoder)
      : tf_(tf),
        voxelize_(spec, pillarize::Encoding{.encoder = std::move(encoder), .canvas = true}),
        sweeps_(5, {.device = voxelize_.device()}) {}

  /// The callback of a message_filters::Synchronizer, with shared pointers to two PointCloud2s.
  /// The canvas is on the GPU if there is one.
  template <typename Message>
  pillarize::Tensor on_clouds(const Message& front, const Message& rear) {
    using pillarize::nanoseconds_of;
    const bool front_is_newer = nanoseconds_of(front->header) > nanoseconds_of(rear->header);
    const auto now = (front_is_newer ? front : rear)->header.stamp;
    pillarize::Frame rig;
    for (const Message& message : {front, rear}) {
      const auto& header = message->header;
      // The mounting, and the vehicle's motion since this cloud was taken.
      const auto to_base =
          tf_.lookupTransform("base_link", now, header.frame_id, header.stamp, "odom");
      pillarize::Cloud& cloud =
          rig.clouds.emplace_back(pillarize::from_point_cloud2(message, to_base));
      cloud.time_lag = static_cast<double>(nanoseconds_of(now) - nanoseconds_of(header)) / 1e9;
    }
    return voxelize_(sweeps_.push(rig, tf_.lookupTransform("odom", "base_link", now), now)).canvas;
  }

 private:
  const Tf& tf_;
  pillarize::Voxelizer voxelize_;
  pillarize::Sweeps sweeps_;
};
