#include "pillarize/scatter.hpp"

#include <limits>

#include "core/scatter_job.hpp"
#include "core/tensor_checks.hpp"
#include "cpu/scatter.hpp"
#include "cuda/cuda.hpp"
#include "pillarize/limits.hpp"
#include "pillarize/memory.hpp"

namespace pillarize {
namespace {

/// Checks the inputs, and returns the canvas that they give, without memory.
Tensor canvas_for(const Tensor& features, const Tensor& coords, const Canvas& canvas) {
  constexpr std::int64_t most = std::numeric_limits<std::int32_t>::max();
  const auto [width, height, layers] = canvas.grid_size;
  if (layers != 1) refuse("grid_size: scatter needs one layer, and this grid has ", layers);
  if (width < 1 || height < 1 || canvas.frames < 0 || width > most / height ||
      canvas.frames > most / (width * height)) {
    refuse("a canvas of ", canvas.frames, " frames with a grid_size of ", width, " x ", height,
           " is empty or has more than ", most, " cells");
  }
  if (features.shape.size() != 2 || features.shape[0] < 0 || features.shape[0] > most ||
      features.shape[1] < 1 ||
      (features.type != ScalarType::float32 && features.type != ScalarType::float16)) {
    refuse("features must be [P, C] float32 or float16, not ", describe(features));
  }
  const std::int64_t channels = features.shape[1];
  const std::int64_t cells = std::max<std::int64_t>(1, canvas.frames * width * height);
  if (channels > std::min(most, limits::output_bytes / cells) / 4) {
    refuse("a canvas of ", channels, " channels is past the limit of ", limits::output_bytes,
           " bytes");
  }
  check_tensor("features", features, features);
  check_tensor("coords", coords,
               {nullptr, ScalarType::int32, {features.shape[0], 4}, features.device});
  return {.type = features.type,
          .shape = canvas.channels_last ? std::vector{canvas.frames, height, width, channels}
                                        : std::vector{canvas.frames, channels, height, width},
          .device = features.device};
}

ScatterJob make_job(const Tensor& features, const Tensor& coords, const Canvas& canvas,
                    const Tensor& cells) {
  return {.features = static_cast<const std::byte*>(features.data),
          .coords = static_cast<const std::int32_t*>(coords.data),
          .canvas = static_cast<std::byte*>(cells.data),
          .rows = static_cast<std::uint32_t>(features.shape[0]),
          .channels = static_cast<std::uint32_t>(features.shape[1]),
          .value_bytes = static_cast<std::uint32_t>(size_of(features.type)),
          .frames = static_cast<std::uint32_t>(canvas.frames),
          .height = static_cast<std::uint32_t>(canvas.grid_size[1]),
          .width = static_cast<std::uint32_t>(canvas.grid_size[0]),
          .channels_last = canvas.channels_last};
}

void run(const Tensor& features, const Tensor& coords, const Canvas& canvas, const Tensor& out,
         Stream stream) {
  if (canvas.frames == 0) return;
  const ScatterJob job = make_job(features, coords, canvas, out);
  if (out.device.is_cuda()) {
    cuda::scatter(job, out.device.index, stream);
  } else {
    cpu::scatter(job);
  }
}

}  // namespace

Tensor scatter(const Tensor& features, const Tensor& coords, const Canvas& canvas, Stream stream,
               const Allocator& allocator) {
  static const Pool host_pool;
  Tensor out = canvas_for(features, coords, canvas);
  const std::size_t bytes = out.size() * size_of(out.type);
  const Block block = allocator              ? allocator(bytes)
                      : out.device.is_cuda() ? cuda::stream_pool(out.device.index, stream)(bytes)
                                             : host_pool(bytes);
  out.data = block.get();
  out.owner = block;
  run(features, coords, canvas, out, stream);
  return out;
}

void scatter_async(const Tensor& features, const Tensor& coords, const Canvas& canvas,
                   const Tensor& out, Stream stream) {
  check_tensor("the canvas", out, canvas_for(features, coords, canvas));
  run(features, coords, canvas, out, stream);
}

void gather_async(const Tensor& cells, const Tensor& coords, const Canvas& canvas,
                  const Tensor& out, Stream stream) {
  check_tensor("the canvas", cells, canvas_for(out, coords, canvas));
  ScatterJob job = make_job(out, coords, canvas, cells);
  job.gathered = static_cast<std::byte*>(out.data);
  if (out.device.is_cuda()) {
    cuda::gather(job, out.device.index, stream);
  } else {
    cpu::gather(job);
  }
}

}  // namespace pillarize
