#pragma once

#include <atomic>
#include <cstddef>
#include <list>
#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "pillarize/voxelizer.hpp"
#include "server/limits.hpp"

namespace pillarize::server {

/// What one request at a time needs to run: a CUDA stream of its own, so that its copies overlap
/// other workers' kernels, and voxelizers for the specs that it saw last.
class Worker {
 public:
  Worker(Device device, const Limits& limits);

  Result voxelize(const ResolvedSpec& spec, const std::optional<Encoding>& encoding,
                  std::span<const Frame> frames, CallOptions options);

  /// Any thread may ask.
  [[nodiscard]] std::size_t workspace_bytes() const { return workspace_bytes_; }

 private:
  struct Cached {
    Voxelizer voxelizer;
    /// Tells encoders apart, since the copies of one share its layers.
    const Layer* layers;
  };

  Voxelizer& voxelizer_for(const ResolvedSpec& spec, const std::optional<Encoding>& encoding);
  std::vector<Frame> copy_points(std::span<const Frame> frames);
  void trim();

  Device device_;
  Limits limits_;
  std::shared_ptr<CUstream_st> stream_;
  Pool points_;
  /// The latest first.
  std::list<Cached> voxelizers_;
  std::atomic<std::size_t> workspace_bytes_ = 0;
};

}  // namespace pillarize::server
