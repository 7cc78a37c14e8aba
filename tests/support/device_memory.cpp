#include "support/device_memory.hpp"

#if PILLARIZE_CUDA
#include <cuda_runtime_api.h>
#endif

#include <algorithm>
#include <stdexcept>

namespace pillarize::test {
namespace {

constexpr std::byte poison{0xCD};

/// Memory of its exact size, so that sanitizers see any access past the end.
Block allocate(Device device, std::size_t bytes) {
#if PILLARIZE_CUDA
  if (device.is_cuda()) {
    void* memory = nullptr;
    if (cudaMalloc(&memory, bytes) != cudaSuccess) throw std::runtime_error("cudaMalloc failed");
    return {static_cast<std::byte*>(memory), cudaFree};
  }
#endif
  require_device(device);
  return {new std::byte[bytes], std::default_delete<std::byte[]>()};
}

void copy(std::span<const std::byte> from, std::byte* to, [[maybe_unused]] bool on_host) {
#if PILLARIZE_CUDA
  if (!on_host) {
    if (cudaMemcpy(to, from.data(), from.size(), cudaMemcpyDefault) != cudaSuccess ||
        cudaStreamSynchronize(nullptr) != cudaSuccess) {
      throw std::runtime_error("cudaMemcpy failed");
    }
    return;
  }
#endif
  std::ranges::copy(from, to);
}

Tensor poisoned(Device device, ScalarType type, std::vector<std::int64_t> shape) {
  Tensor tensor{nullptr, type, std::move(shape)};
  std::vector<std::byte> bytes(tensor.size() * size_of(type), poison);
  tensor.data = bytes.data();
  return copy_to(device, tensor);
}

std::span<Stats> as_stats(const Tensor& counts) {
  return {static_cast<Stats*>(counts.data), counts.bytes().size() / sizeof(Stats)};
}

void keep_rows(Tensor& tensor, std::int64_t rows) {
  if (!tensor.present()) return;
  const auto all = tensor.bytes();
  tensor.shape[0] = rows;
  const auto rest = all.subspan(tensor.bytes().size());
  if (std::ranges::count(rest, poison) != std::ssize(rest)) {
    throw std::runtime_error("a row past the last was written");
  }
}

}  // namespace

Tensor copy_to(Device device, const Tensor& tensor) {
  const Block block = allocate(device, tensor.bytes().size());
  copy(tensor.bytes(), block.get(), !device.is_cuda() && !tensor.device.is_cuda());
  return {block.get(), tensor.type, tensor.shape, device, block};
}

Result copy_to(Device device, Result result) {
  for (const auto& [name, member] : result_tensors)
    result.*member = copy_to(device, result.*member);
  return result;
}

std::vector<Frame> copy_to(Device device, std::vector<Frame> frames) {
  for (Frame& frame : frames) {
    for (Cloud& cloud : frame.clouds) {
      const std::size_t shift = reinterpret_cast<std::uintptr_t>(cloud.data.data()) % 16;
      const Block block = allocate(device, shift + cloud.data.size());
      copy(cloud.data, block.get() + shift, !device.is_cuda() && !cloud.device.is_cuda());
      cloud.data = {block.get() + shift, cloud.data.size()};
      cloud.device = device;
      cloud.owner = block;
    }
  }
  return frames;
}

CallerBuffers::CallerBuffers(const Voxelizer& voxelizer, std::span<const Frame> frames)
    : spec_(voxelizer.spec()), outputs_(voxelizer.outputs()) {
  const Device device = voxelizer.device();
  const Capacity needed = capacity(spec_, frames, outputs_);
  const auto points = static_cast<std::int64_t>(needed.points);
  tensors_ = outline(spec_, outputs_,
                     {std::ssize(frames), points, static_cast<std::int64_t>(needed.rows), points});
  for (const auto& [name, member] : result_tensors) {
    Tensor& tensor = tensors_.*member;
    if (tensor.present()) tensor = poisoned(device, tensor.type, tensor.shape);
  }
  if (tensors_.voxels.bytes().size() != needed.voxel_bytes ||
      tensors_.features.bytes().size() != needed.feature_bytes ||
      tensors_.canvas.bytes().size() != needed.canvas_bytes) {
    throw std::runtime_error("capacity() disagrees with the outline");
  }
  stats_ = poisoned(device, ScalarType::int64, {std::ssize(frames), std::ssize(stats_members)});
  buffers_ = {tensors_.voxels.bytes(),
              tensors_.coords.values<std::int32_t>(),
              tensors_.num_points.values<std::int32_t>(),
              tensors_.num_pillars.values<std::int32_t>(),
              tensors_.point_to_pillar.values<std::int32_t>(),
              as_stats(stats_),
              tensors_.features.bytes(),
              tensors_.canvas.bytes()};
}

Result CallerBuffers::read() const {
  synchronize(stats_.device);
  Result result = copy_to(Device::cpu(), tensors_);
  const Tensor stats = copy_to(Device::cpu(), stats_);
  result.stats.assign(as_stats(stats).begin(), as_stats(stats).end());
  const Extent extent = extent_of(spec_, outputs_, result.stats);
  keep_rows(result.voxels, spec_.packed ? extent.kept : extent.rows);
  for (Tensor* tensor : {&result.coords, &result.num_points, &result.features})
    keep_rows(*tensor, extent.rows);
  return result;
}

}  // namespace pillarize::test
