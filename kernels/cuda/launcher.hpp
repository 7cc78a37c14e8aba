#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

#include "core/batch.hpp"
#include "core/plan.hpp"
#include "cuda/launch.hpp"
#include "cuda/runtime.hpp"
#include "cuda/workspace.hpp"
#include "pillarize/voxelizer.hpp"

namespace pillarize::cuda {

/// Cuts a batch into launches of whole frames, sizes them for the GPU, and queues them.
class Launcher {
 public:
  /// `device` must be current, here and in enqueue().
  explicit Launcher(int device);

  /// Points and buffers are on the device. Only the first `row_limit` rows are written, and with a
  /// fixed shape that must be all of them.
  void enqueue(const Plan& plan, const Batch& batch, const Buffers& out, std::size_t row_limit,
               cudaStream_t stream);

  [[nodiscard]] std::size_t workspace_bytes() const { return workspaces_.bytes(); }

 private:
  struct Slice;

  [[nodiscard]] Slice slice_from(const Plan& plan, const Batch& batch, std::uint32_t frame) const;
  void deal_blocks(const Batch& batch, const Slice& slice);
  void describe_clouds(const Batch& batch, const Slice& slice, std::byte* upload_to,
                       cudaStream_t stream);

  std::uint32_t blocks_;
  std::uint32_t dynamic_shared_bytes_;
  Workspaces workspaces_;
  Launch launch_{};
  std::vector<std::byte> tables_;
};

}  // namespace pillarize::cuda
