#include "core/storage.hpp"

#include <algorithm>
#include <functional>

#include "core/text.hpp"
#include "pillarize/limits.hpp"

namespace pillarize {
namespace {

constexpr std::size_t alignment = 256;

std::size_t aligned_bytes(const Tensor& tensor) {
  return round_up(tensor.bytes().size(), alignment);
}

}  // namespace

void check_addressable(const Plan& plan, const Extent& extent) {
  const std::int64_t row_bytes = plan.format.row_bytes;
  if (extent.rows > limits::rows_per_call || extent.rows * row_bytes > limits::output_bytes) {
    refuse("max_pillars and max_points allow ", extent.rows, " rows of ", row_bytes,
           " bytes, which is more than the limit of ", limits::rows_per_call, " rows and ",
           limits::output_bytes, " bytes a call");
  }
}

Extent largest_extent(const Plan& plan, const Batch& batch) {
  const Format& format = plan.format;
  const auto [nx, ny, nz] = plan.spec.grid_size;
  Extent extent{batch.frames(), batch.points(), 0, batch.points()};
  for (std::uint32_t frame = 0; frame < batch.frames(); ++frame) {
    extent.rows +=
        format.fixed_shape
            ? format.max_pillars
            : std::min<std::int64_t>({format.max_pillars, batch.points_in(frame), nx * ny * nz});
  }
  check_addressable(plan, extent);
  return extent;
}

std::size_t block_bytes(const Result& outline) {
  std::size_t total = 0;
  for (const auto& [name, member] : result_tensors) total += aligned_bytes(outline.*member);
  return std::max(total, alignment);
}

Result allocate(const Plan& plan, const Extent& extent, Device device, const Allocator& allocator,
                const Allocator& index_allocator) {
  Result result = outline(plan.spec, plan.outputs, extent);
  std::size_t shared_bytes = 0;
  for (const auto& [name, member] : result_tensors) {
    Tensor& tensor = result.*member;
    if (tensor.present() && index_allocator && tensor.type != ScalarType::int32) {
      const Block own = allocator(std::max(aligned_bytes(tensor), alignment));
      tensor = {own.get(), tensor.type, std::move(tensor.shape), device, own};
    } else {
      shared_bytes += aligned_bytes(tensor);
    }
  }
  const Block shared =
      (index_allocator ? index_allocator : allocator)(std::max(shared_bytes, alignment));
  std::byte* next = shared.get();
  for (const auto& [name, member] : result_tensors) {
    Tensor& tensor = result.*member;
    if (!tensor.present() || tensor.data != nullptr) continue;
    tensor = {next, tensor.type, std::move(tensor.shape), device, shared};
    next += aligned_bytes(tensor);
  }
  return result;
}

Result allocate(const Plan& plan, const Extent& extent, Device device, const CallOptions& options,
                const Pool& pool) {
  return options.allocator
             ? allocate(plan, extent, device, options.allocator, options.index_allocator)
             : allocate(plan, extent, device, std::cref(pool), std::cref(pool));
}

Buffers buffers_of(const Result& result) {
  return {.voxels = result.voxels.bytes(),
          .coords = result.coords.values<std::int32_t>(),
          .num_points = result.num_points.values<std::int32_t>(),
          .num_pillars = result.num_pillars.values<std::int32_t>(),
          .point_to_pillar = result.point_to_pillar.values<std::int32_t>(),
          .features = result.features.bytes(),
          .canvas = result.canvas.bytes()};
}

}  // namespace pillarize
