#pragma once

#include <cstddef>
#include <functional>

#include "pillarize/device.hpp"
#include "pillarize/spec.hpp"

namespace pillarize::bench {

/// Queues the voxelizing of one frame of packed float32 points, which are on the GPU.
using Peer = std::function<void(const float* points, std::size_t count, Stream stream)>;

}  // namespace pillarize::bench

/// To time another voxelizer in the same run, export this from a shared library and name that in
/// PILLARIZE_PEER. It leaves `peer` empty for a spec that it cannot do. With `canvas`, it also
/// clears a float16 canvas of 64 channels and scatters to it, but runs no encoder.
extern "C" void pillarize_make_peer(const pillarize::ResolvedSpec& spec, bool canvas,
                                    std::size_t max_points, pillarize::bench::Peer& peer);
