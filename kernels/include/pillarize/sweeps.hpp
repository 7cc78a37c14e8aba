#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include "pillarize/cloud.hpp"

namespace pillarize {

/// The pose with this rotation, a quaternion (w, x, y, z) of any length, and this position.
Transform make_pose(const std::array<double, 4>& rotation, const std::array<double, 3>& position);

/// The transform that applies `first`, and then `second`.
Transform compose(const Transform& second, const Transform& first);

/// One turn of a sensor, or of each sensor of a rig.
struct Sweep {
  Frame frame;
  /// Takes the clouds' coordinates, after any transforms of their own, to the world's.
  Transform pose;
  std::int64_t stamp_ns;
};

/// The first sweep's clouds untouched, then each older one's with its relative pose and time lag.
Frame merge_sweeps(std::span<const Sweep> newest_first);

/// Keeps the last sweeps, and brings them into the coordinates of the newest.
class Sweeps {
 public:
  /// `count` includes the newest sweep.
  explicit Sweeps(std::size_t count);

  /// Adds a Sweep, and returns all of them merged, in a frame that keeps its points alive. Stamps
  /// must rise. A cloud with an `owner` is kept as it is. One without is copied, and must be in
  /// host memory.
  Frame push(Frame frame, const Transform& pose, std::int64_t stamp_ns);

  /// Forgets every sweep, as when a recording starts again.
  void clear() { sweeps_.clear(); }
  [[nodiscard]] std::size_t size() const { return sweeps_.size(); }
  /// Newest first.
  [[nodiscard]] std::span<const Sweep> history() const { return sweeps_; }

 private:
  std::size_t count_;
  std::vector<Sweep> sweeps_;
};

}  // namespace pillarize
