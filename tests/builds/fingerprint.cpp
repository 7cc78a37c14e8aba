// Prints a hash of the results of many specs, on the CPU. Every build must print the same one.

#include <cstdint>
#include <functional>
#include <iostream>
#include <pillarize/sweeps.hpp>
#include <pillarize/voxelizer.hpp>
#include <random>
#include <string_view>
#include <vector>

int main() {
  using namespace pillarize;
  // Whole numbers times a power of two, which no compiler flag can change.
  std::mt19937 random(1);
  std::vector<float> points(4 * 50'000);
  for (float& value : points)
    value = static_cast<float>(static_cast<int>(random() % (1U << 22U))) * 0x1p-19F;
  points[0] = -0x1p-149F;
  points[2] = 0;

  Sweeps sweeps(2);
  sweeps.push(Cloud::packed(points, 4), make_pose({1, 0.01, 0, 0.1}, {5.1, 0.3, 0}), 0);
  const Frame frame =
      sweeps.push(Cloud::packed(points, 4), make_pose({1, 0, 0, 0}, {0, 0, 1.5}), 1);

  std::size_t hash = 0;
  for (const ScalarType dtype : {ScalarType::float32, ScalarType::float16}) {
    for (const Spec& output : {Spec{.layout = Layout::openpcdet}, Spec{.layout = Layout::mean},
                               Spec{.channels = {{"distance", "dc_distance"}}}}) {
      const Result result =
          Voxelizer(merge({.preset = "kitti", .dtype = dtype}, output), Device::cpu())(frame);
      if (result.stats[0].kept < 10'000) return 1;
      for (const auto& [name, member] : result_tensors) {
        const Tensor& tensor = result.*member;
        hash = hash * 31 + std::hash<std::string_view>()(
                               {static_cast<const char*>(tensor.data), tensor.bytes().size()});
      }
    }
  }
  std::cout << hash << '\n';
}
