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
  /// How many times it takes each piece of a large pillar.
  std::uint32_t piece_passes;
  /// What it keeps for a large pillar beside the means.
  std::uint32_t large_maxima;
};

inline bool can_be_large(const Format& format) { return format.max_points > piece_points; }

/// The leading fields of a point whose means the format needs.
std::uint32_t averaged_fields(const Format& format);

/// The kernel that writes `voxels`, or only the indices if the format has no rows.
Consumer emitter_for(const Format& format);

/// The kernel that runs this encoder. It fills in all of `on_device` but the weights.
Consumer encoder_for(const Format& format, const Encoder& encoder, DeviceEncoder& on_device);

/// A layer's values as DeviceLayer::weights has them.
std::vector<float> device_weights(const Layer& layer, const DeviceLayer& padded, bool first);

}  // namespace pillarize::cuda
