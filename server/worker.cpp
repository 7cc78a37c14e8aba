#include "server/worker.hpp"

#include <algorithm>
#include <utility>

#include "transport/gpu.hpp"

namespace pillarize::server {

Worker::Worker(Device device, const Limits& limits)
    : device_(device),
      limits_(limits),
      stream_(device.is_cuda() ? transport::gpu::make_stream(device) : nullptr) {}

Result Worker::voxelize(const ResolvedSpec& spec, std::span<const Frame> frames,
                        CallOptions options) {
  options.stream = stream_.get();
  try {
    Result result = voxelizer_for(spec)(frames, options);
    trim();
    return result;
  } catch (...) {
    trim();
    throw;
  }
}

Voxelizer& Worker::voxelizer_for(const ResolvedSpec& spec) {
  const auto known = std::ranges::find(voxelizers_, spec, &Voxelizer::spec);
  if (known == voxelizers_.end()) return voxelizers_.emplace_front(spec.to_spec(), device_);
  voxelizers_.splice(voxelizers_.begin(), voxelizers_, known);
  return *known;
}

void Worker::trim() {
  std::size_t bytes = 0;
  std::int64_t kept = 0;
  voxelizers_.remove_if([&](const Voxelizer& voxelizer) {
    const std::size_t with_this = bytes + voxelizer.bytes_held();
    if (kept == limits_.workspaces || std::cmp_greater(with_this, limits_.workspace_bytes)) {
      return true;
    }
    bytes = with_this;
    ++kept;
    return false;
  });
  workspace_bytes_ = bytes;
}

}  // namespace pillarize::server
