#include <iostream>
#include <pillarize/voxelizer.hpp>
#include <vector>

int main() {
  const std::vector<float> points{12.48F, -10.629F, 0, 0.5F};  // x, y, z, intensity
  pillarize::Voxelizer voxelize({.preset = "kitti", .layout = pillarize::Layout::openpcdet});
  const pillarize::Result out = voxelize(pillarize::Cloud::packed(points, 4));
  std::cout << out.voxels.shape[0] << " pillar, in column " << out.coords.values<int>()[3] << '\n';
}
