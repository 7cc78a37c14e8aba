#pragma once

#include <cstddef>
#include <vector>

#include "pillarize/voxelizer.hpp"

namespace pillarize::bench {

/// Three frames to rotate through, and the result that each must give.
class Workload {
 public:
  /// KITTI's scans if PILLARIZE_TEST_DATA is set, and made-up ones if not.
  explicit Workload(const Spec& spec);

  [[nodiscard]] const std::vector<Frame>& frames() const { return frames_; }
  [[nodiscard]] const Frame& frame(unsigned call) const { return frames_[call % frames_.size()]; }

  /// Means over the frames.
  [[nodiscard]] std::size_t request_bytes() const;
  [[nodiscard]] std::size_t dense_bytes() const;

  /// Throws unless the stats, and with `tensors` every byte, are those of the CPU in this process.
  void check(unsigned call, const Result& result, bool tensors = true) const;

 private:
  std::vector<std::vector<float>> points_;
  std::vector<Frame> frames_;
  std::vector<Result> expected_;
};

}  // namespace pillarize::bench
