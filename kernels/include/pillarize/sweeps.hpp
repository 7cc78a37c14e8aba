#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <deque>

#include "pillarize/cloud.hpp"

namespace pillarize {

/// The pose with this rotation, a quaternion (w, x, y, z) of any length, and this position.
Transform make_pose(const std::array<double, 4>& rotation, const std::array<double, 3>& position);

/// The transform that applies `first`, and then `second`.
Transform compose(const Transform& second, const Transform& first);

/// Keeps a sensor's last sweeps, and brings them into the coordinates of the newest.
class Sweeps {
 public:
  /// `count` includes the newest sweep.
  explicit Sweeps(std::size_t count);

  /// Adds a sweep and returns the frame to voxelize: newest first and untouched, then each older
  /// one with its relative pose and time lag. `pose` takes the cloud's coordinates, after any
  /// transform of its own, to the world's. Stamps must rise.
  ///
  /// A cloud with an `owner` is kept as it is. One without is copied, and must be in host memory.
  /// The frame keeps its points alive.
  Frame push(Cloud cloud, const Transform& pose, std::int64_t stamp_ns);

  /// Forgets every sweep, as when a recording starts again.
  void clear() { sweeps_.clear(); }
  [[nodiscard]] std::size_t size() const { return sweeps_.size(); }

 private:
  struct Sweep {
    Cloud cloud;
    Transform pose;
    std::int64_t stamp_ns;
  };

  std::size_t count_;
  std::deque<Sweep> sweeps_;
};

}  // namespace pillarize
