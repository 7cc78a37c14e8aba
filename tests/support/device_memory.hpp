#pragma once

#include <cstddef>
#include <span>
#include <vector>

#include "pillarize/voxelizer.hpp"

/// Moves inputs and results between host and device, so that one test serves both back ends.
namespace pillarize::test {

Tensor copy_to(Device device, const Tensor& tensor);
Result copy_to(Device device, Result result);
/// Each cloud keeps its alignment.
std::vector<Frame> copy_to(Device device, std::vector<Frame> frames);

/// A caller's full-capacity buffers for voxelize_async, filled with 0xCD bytes.
class CallerBuffers {
 public:
  CallerBuffers(const Voxelizer& voxelizer, std::span<const Frame> frames);

  [[nodiscard]] const Buffers& buffers() const { return buffers_; }
  /// Waits for the device, and returns on the host what the owning call would have.
  /// Throws if a row past the last has been written.
  [[nodiscard]] Result read() const;

 private:
  ResolvedSpec spec_;
  Outputs outputs_;
  Result tensors_;
  Tensor stats_;
  Buffers buffers_;
};

}  // namespace pillarize::test
