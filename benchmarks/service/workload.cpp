#include "workload.hpp"

#if PILLARIZE_CUDA
#include <cuda_runtime_api.h>
#endif

#include <cstdlib>
#include <cstring>
#include <stdexcept>
#include <string>

#include "pillarize/io/cloud_file.hpp"
#include "pillarize/io/scene.hpp"

namespace pillarize::bench {
namespace {

std::vector<float> scan(unsigned number) {
  const char* data = std::getenv("PILLARIZE_TEST_DATA");
  if (data == nullptr) return io::street_scene({.seed = number});
  const Cloud cloud = io::read_cloud(
      std::string(data) + "/kitti/kitti_object_train_00000" + std::to_string(number) + ".bin",
      {.given = {"x", "y", "z", "intensity"}});
  const auto* values = reinterpret_cast<const float*>(cloud.data.data());
  return {values, values + 4 * cloud.size()};
}

bool same(const Tensor& actual, const Tensor& expected) {
  if (actual.shape != expected.shape) return false;
  const std::size_t size = expected.bytes().size();
  const void* bytes = actual.data;
#if PILLARIZE_CUDA
  static std::vector<std::byte> copy;
  if (actual.device.is_cuda()) {
    copy.resize(std::max(size, copy.size()));
    if (cudaMemcpy(copy.data(), bytes, size, cudaMemcpyDeviceToHost) != cudaSuccess) return false;
    bytes = copy.data();
  }
#endif
  return size == 0 || std::memcmp(bytes, expected.data, size) == 0;
}

}  // namespace

Workload::Workload(const Spec& spec) {
  Voxelizer voxelize(spec, Device::cpu());
  for (unsigned number = 0; number < 3; ++number) {
    frames_.emplace_back(Cloud::packed(points_.emplace_back(scan(number)), 4));
    expected_.push_back(voxelize(frames_.back()));
  }
}

std::size_t Workload::request_bytes() const {
  std::size_t bytes = 0;
  for (const Frame& frame : frames_) bytes += frame.clouds[0].data.size();
  return bytes / frames_.size();
}

std::size_t Workload::dense_bytes() const {
  std::size_t bytes = 0;
  for (const Result& result : expected_) {
    for (const auto& entry : result_tensors) bytes += (result.*entry.second).bytes().size();
  }
  return bytes / frames_.size();
}

void Workload::check(unsigned call, const Result& result, bool tensors) const {
  const Result& expected = expected_[call % expected_.size()];
  if (result.stats != expected.stats) throw std::runtime_error("the stats are wrong");
  for (const auto& [name, member] : result_tensors) {
    if (tensors && !same(result.*member, expected.*member)) {
      throw std::runtime_error(std::string(name) + " is wrong");
    }
  }
}

}  // namespace pillarize::bench
