#pragma once

#include <cstdint>
#include <pillarize/scatter.hpp>
#include <pillarize/voxelizer.hpp>
#include <stdexcept>
#include <vector>

/// Everything before the backbone of Autoware's CenterPoint, in place of TensorRT's deprecated
/// voxel and scatter plugins. `Context` is the pillar encoder's nvinfer1::IExecutionContext.
template <typename Context>
class FrontEnd {
 public:
  FrontEnd(Context& encoder, std::int64_t encoded_channels)
      : encoder_(encoder),
        voxelizer_(
            {.preset = "autoware", .layout = pillarize::Layout::pointpillars, .fixed_shape = true},
            gpu) {
    using enum pillarize::ScalarType;
    const pillarize::ResolvedSpec& spec = voxelizer_.spec();
    voxels_ = allocate(float32, {spec.max_pillars, spec.max_points, std::ssize(spec.channels)});
    coords_ = allocate(int32, {spec.max_pillars, 4});
    num_points_ = allocate(int32, {spec.max_pillars});
    num_pillars_ = allocate(int32, {1});
    encoded_ = allocate(float32, {spec.max_pillars, encoded_channels});
    canvas_ = allocate(float32, {1, encoded_channels, spec.grid_size[1], spec.grid_size[0]});
    if (!encoder.setTensorAddress("input_features", voxels_.data) ||
        !encoder.setTensorAddress("pillar_features", encoded_.data)) {
      throw std::runtime_error("the encoder names its tensors differently");
    }
  }

  /// Queues points to canvas on `stream`, with no wait, so it can be captured in a CUDA graph.
  void enqueue(const pillarize::Frame& frame, pillarize::Stream stream) {
    voxelizer_.voxelize_async({&frame, 1},
                              {.voxels = voxels_.bytes(),
                               .coords = coords_.values<std::int32_t>(),
                               .num_points = num_points_.values<std::int32_t>(),
                               .num_pillars = num_pillars_.values<std::int32_t>()},
                              stream);
    if (!encoder_.enqueueV3(stream)) throw std::runtime_error("the encoder did not start");
    // Unused rows have coords of -1, so whatever the encoder made of them is skipped.
    pillarize::scatter_async(encoded_, coords_, {voxelizer_.spec().grid_size}, canvas_, stream);
  }

  /// The backbone's input.
  [[nodiscard]] const pillarize::Tensor& canvas() const { return canvas_; }

 private:
  static constexpr pillarize::Device gpu = pillarize::Device::cuda();

  static pillarize::Tensor allocate(pillarize::ScalarType type, std::vector<std::int64_t> shape) {
    pillarize::Tensor tensor{.type = type, .shape = std::move(shape), .device = gpu};
    const pillarize::Block block =
        pillarize::Pool(pillarize::Pool::Kind::device, gpu)(tensor.size() * size_of(type));
    tensor.data = block.get();
    tensor.owner = block;
    return tensor;
  }

  Context& encoder_;
  pillarize::Voxelizer voxelizer_;
  pillarize::Tensor voxels_, coords_, num_points_, num_pillars_, encoded_, canvas_;
};
