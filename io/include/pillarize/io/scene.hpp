#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

namespace pillarize::io {

struct SceneOptions {
  std::uint64_t seed = 0;
  /// Exactly this many points, up to 100 million. More of them sample the same street more finely.
  std::size_t points = 120'000;
};

/// One turn of a 64-beam LiDAR in a made-up street, ray-cast and ordered beam by beam as KITTI's
/// scans are: rows of x, y, z (to the millimetre) and intensity (0 to 1).
std::vector<float> street_scene(const SceneOptions& options = {});

}  // namespace pillarize::io
