#pragma once

#include <concepts>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <utility>
#include <vector>

#include "pillarize/cloud.hpp"
#include "pillarize/memory.hpp"
#include "pillarize/pose.hpp"

namespace pillarize {

/// One turn of a sensor, or of each sensor of a rig.
struct Sweep {
  Frame frame;
  /// Takes the clouds' coordinates, after any transforms of their own, to the world's.
  Transform pose;
  std::int64_t stamp_ns;
};

/// The first sweep's clouds untouched, then each older one's with its relative pose and time lag.
Frame merge_sweeps(std::span<const Sweep> newest_first);

struct SweepOptions {
  /// History starts again when a sweep comes more than this many seconds after the last.
  double max_gap = 1;
  /// Where the sweeps are kept. By default, where they arrive. Name the voxelizer's GPU to have
  /// host clouds uploaded once, and not again in every frame.
  std::optional<Device> device{};
};

/// Keeps the last sweeps of a sensor or a rig, and brings them into the coordinates of the newest.
class Sweeps {
 public:
  /// `count` includes the newest sweep.
  explicit Sweeps(std::size_t count, const SweepOptions& options = {});

  /// Adds a Sweep, and returns all of them merged, in a frame that keeps its points alive. Stamps
  /// must rise. Each cloud's transform is its sensor's mounting, and its time lag is kept.
  ///
  /// A cloud with an `owner` is kept as it is, and any other is copied. A copy within a GPU is only
  /// queued, so `stream` must be that in whose order the points are ready and the frame is used.
  Frame push(Frame frame, const Transform& pose, std::int64_t stamp_ns, Stream stream = nullptr);

  /// The same, with whatever pose_of() and nanoseconds_of() take.
  template <typename Pose, typename Stamp>
    requires(!std::floating_point<Stamp>)
  Frame push(Frame frame, const Pose& pose, const Stamp& stamp, Stream stream = nullptr) {
    return push(std::move(frame), pose_of(pose), nanoseconds_of(stamp), stream);
  }

  /// Forgets every sweep, as when a recording starts again.
  void clear() { sweeps_.clear(); }
  [[nodiscard]] std::size_t size() const { return sweeps_.size(); }
  /// Newest first.
  [[nodiscard]] std::span<const Sweep> history() const { return sweeps_; }

 private:
  void keep(Cloud& cloud, Stream stream) const;

  std::size_t count_;
  SweepOptions options_;
  Pool host_pool_;
  std::vector<Sweep> sweeps_;
};

}  // namespace pillarize
