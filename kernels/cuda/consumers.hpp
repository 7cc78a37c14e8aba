#pragma once

#include <cstdint>
#include <vector>

#include "core/plan.hpp"
#include "cuda/launch.hpp"
#include "pillarize/encoder.hpp"

namespace pillarize::cuda {

/// A kernel that consumes the groups.
struct Consumer {
  Kernel kernel;
  WarpSpace space;
  std::uint32_t word_bytes;
};

/// The kernel that writes `voxels`, or only the indices if the format has no rows.
Consumer emitter_for(const Format& format);

/// The kernel that runs this encoder. It fills in all of `on_device` but the weights.
Consumer encoder_for(const Format& format, const Encoder& encoder, DeviceEncoder& on_device);

/// A layer's values as DeviceLayer::weights has them.
std::vector<float> device_weights(const Layer& layer, const DeviceLayer& padded, bool first);

}  // namespace pillarize::cuda
