#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

#include "core/batch.hpp"
#include "core/plan.hpp"
#include "cuda/consumers.hpp"
#include "cuda/launch.hpp"
#include "cuda/runtime.hpp"
#include "cuda/workspace.hpp"
#include "pillarize/voxelizer.hpp"

namespace pillarize::cuda {

/// Cuts a batch into launches of whole frames, sizes them, and queues their kernels.
class Launcher {
 public:
  /// `device` must be current, here and in enqueue(). All later plans have this one's encoder.
  Launcher(int device, const Plan& plan);

  /// Points and buffers are on the device. Only the first `row_limit` rows are written, and with a
  /// fixed shape that must be all of them.
  void enqueue(const Plan& plan, const Batch& batch, const Buffers& out, std::size_t row_limit,
               cudaStream_t stream);

  [[nodiscard]] std::size_t workspace_bytes() const { return workspaces_.bytes(); }

 private:
  struct Slice;

  /// Fills in the frames of `launch_` and its arrays, which start at `memory`.
  Slice take_slice(const Plan& plan, const Batch& batch, std::uint32_t frame, std::byte* memory);
  void describe_clouds(const Batch& batch, const Slice& slice, cudaStream_t stream);
  void group(const Slice& slice, cudaStream_t stream);
  void consume(const Consumer& consumer, const Slice& slice, cudaStream_t stream);
  void start(const Kernel& kernel, dim3 blocks, cudaStream_t stream,
             void* second_argument = nullptr);

  int device_;
  /// Those of the stream in hand. They only decide the shapes of blocks.
  std::uint32_t multiprocessors_ = 0;
  Workspaces workspaces_;
  /// Whether a kernel can start before the one before it has ended.
  bool overlaps_ = false;
  Block weights_;
  DeviceEncoder encoder_{};
  Consumer encoding_{};
  Launch launch_{};
  Tables inline_tables_{};
  std::vector<std::byte> large_tables_;
};

}  // namespace pillarize::cuda
