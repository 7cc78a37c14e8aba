#include "server/worker.hpp"

#include <algorithm>
#include <utility>

#include "server/checks.hpp"
#include "transport/gpu.hpp"

namespace pillarize::server {

Worker::Worker(Device device, const Limits& limits)
    : device_(device),
      limits_(limits),
      stream_(device.is_cuda() ? transport::gpu::make_stream(device) : nullptr),
      points_(Pool::Kind::device, device, limits.workspace_bytes / 8) {}

Result Worker::voxelize(const ResolvedSpec& spec, const std::optional<Encoding>& encoding,
                        std::span<const Frame> frames, CallOptions options) {
  options.stream = stream_.get();
  const auto on_gpu = [](const Frame& frame) {
    return !frame.clouds.empty() && frame.clouds[0].device.is_cuda();
  };
  const auto copies =
      std::ranges::any_of(frames, on_gpu) ? copy_points(frames) : std::vector<Frame>();
  try {
    Result result = voxelizer_for(spec, encoding)(copies.empty() ? frames : copies, options);
    trim();
    return result;
  } catch (...) {
    trim();
    throw;
  }
}

Voxelizer& Worker::voxelizer_for(const ResolvedSpec& spec,
                                 const std::optional<Encoding>& encoding) {
  const Layer* layers = encoding ? encoding->encoder.layers().data() : nullptr;
  const Outputs outputs = outputs_for(spec, encoding);
  const auto known = std::ranges::find_if(voxelizers_, [&](const Cached& cached) {
    const Outputs& own = cached.voxelizer.outputs();
    return cached.layers == layers && own.canvas == outputs.canvas &&
           own.channels_last == outputs.channels_last && cached.voxelizer.spec() == spec;
  });
  if (known == voxelizers_.end()) {
    voxelizers_.push_front({Voxelizer(spec.to_spec(), encoding, device_), layers});
  } else {
    voxelizers_.splice(voxelizers_.begin(), voxelizers_, known);
  }
  return voxelizers_.front().voxelizer;
}

/// A client can change points in shared memory at any time, and a kernel that saw that happen could
/// write out of bounds. Host points are copied by their upload, and device points here.
std::vector<Frame> Worker::copy_points(std::span<const Frame> frames) {
  std::vector<Frame> copies(frames.begin(), frames.end());
  for (Frame& frame : copies) {
    for (Cloud& cloud : frame.clouds) {
      if (cloud.data.empty()) continue;
      const Block copy = points_(cloud.data.size());
      transport::gpu::copy_async(copy.get(), cloud.data, device_, stream_.get());
      cloud.data = {copy.get(), cloud.data.size()};
      cloud.owner = copy;
    }
  }
  return copies;
}

void Worker::trim() {
  std::size_t bytes = points_.bytes_held();
  std::int64_t kept = 0;
  voxelizers_.remove_if([&](const Cached& cached) {
    const std::size_t with_this = bytes + cached.voxelizer.bytes_held();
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
