#include "core/extent.hpp"

#include <algorithm>
#include <array>
#include <functional>
#include <utility>

#include "core/text.hpp"
#include "pillarize/limits.hpp"

namespace pillarize {
namespace {

constexpr std::size_t alignment = 256;

/// Bytes of each tensor, in the order of `result_tensors`.
std::array<std::size_t, 5> tensor_bytes(const Format& format, const Extent& extent) {
  return {voxel_bytes(format, extent), 16 * extent.rows, 4 * extent.rows, 4 * extent.frames,
          format.point_map ? 4 * extent.points : 0};
}

std::vector<std::int64_t> voxel_shape(const Format& format, const Extent& extent) {
  const auto rows = static_cast<std::int64_t>(extent.rows);
  switch (format.rows) {
    case Rows::slots:
      return {rows, format.max_points, format.channels};
    case Rows::points:
      return {static_cast<std::int64_t>(extent.kept), format.channels};
    case Rows::mean:
      return {rows, format.channels};
    default:
      return {};
  }
}

}  // namespace

void check_addressable(const Format& format, const Extent& extent) {
  if (extent.rows > limits::rows_per_call ||
      extent.rows * format.row_bytes > limits::output_bytes) {
    refuse("max_pillars and max_points allow ", extent.rows, " rows of ", format.row_bytes,
           " bytes, which is more than the limit of ", limits::rows_per_call, " rows and ",
           limits::output_bytes, " bytes a call");
  }
}

Extent largest_extent(const Plan& plan, const Batch& batch) {
  const Format& format = plan.format;
  const auto cells = static_cast<std::uint64_t>(plan.grid.x.cells) *
                     static_cast<std::uint64_t>(plan.grid.y.cells) *
                     static_cast<std::uint64_t>(plan.grid.z.cells);
  Extent extent{.frames = batch.frames(), .points = batch.points(), .kept = batch.points()};
  for (std::uint32_t frame = 0; frame < batch.frames(); ++frame) {
    extent.rows +=
        format.fixed_shape
            ? format.max_pillars
            : std::min<std::uint64_t>({format.max_pillars, batch.points_in(frame), cells});
  }
  check_addressable(format, extent);
  return extent;
}

Extent extent_of(const Format& format, std::span<const Stats> stats, std::size_t points) {
  Extent extent{.frames = stats.size(), .points = points};
  for (const Stats& frame : stats) {
    extent.rows += format.fixed_shape
                       ? format.max_pillars
                       : std::min<std::int64_t>(format.max_pillars, frame.pillars_found);
    extent.kept += frame.kept;
  }
  return extent;
}

std::size_t voxel_bytes(const Format& format, const Extent& extent) {
  return format.rows == Rows::points ? extent.kept * format.slot_bytes
                                     : extent.rows * format.row_bytes;
}

std::size_t block_bytes(const Format& format, const Extent& extent) {
  std::size_t total = 0;
  for (const std::size_t bytes : tensor_bytes(format, extent)) total += round_up(bytes, alignment);
  return std::max(total, alignment);
}

Storage allocate(const Format& format, const Extent& extent, const Allocator& allocator,
                 const Allocator& index_allocator) {
  const auto bytes = tensor_bytes(format, extent);
  const std::size_t total = block_bytes(format, extent);
  const std::size_t for_voxels = round_up(bytes[0], alignment);
  Storage storage;
  storage.voxels = allocator(index_allocator ? std::max(for_voxels, alignment) : total);
  storage.indices = index_allocator ? index_allocator(total - for_voxels)
                                    : Block(storage.voxels, storage.voxels.get() + for_voxels);
  std::byte* next = storage.indices.get();
  const auto take = [&](std::size_t size) {
    return std::span(
        reinterpret_cast<std::int32_t*>(std::exchange(next, next + round_up(size, alignment))),
        size / 4);
  };
  storage.buffers = {{storage.voxels.get(), bytes[0]},
                     take(bytes[1]),
                     take(bytes[2]),
                     take(bytes[3]),
                     take(bytes[4])};
  return storage;
}

Storage allocate(const Format& format, const Extent& extent, const CallOptions& options,
                 const Pool& pool) {
  if (options.allocator)
    return allocate(format, extent, options.allocator, options.index_allocator);
  return allocate(format, extent, std::cref(pool), std::cref(pool));
}

Result as_result(const Format& format, const Extent& extent, const Storage& storage,
                 Device device) {
  const Buffers& buffers = storage.buffers;
  const auto integers = [&](std::span<std::int32_t> buffer, auto... shape) {
    return Tensor{buffer.data(),
                  ScalarType::int32,
                  {static_cast<std::int64_t>(shape)...},
                  device,
                  storage.indices};
  };
  Result result;
  if (format.rows != Rows::none) {
    result.voxels = {buffers.voxels.data(), format.half ? ScalarType::float16 : ScalarType::float32,
                     voxel_shape(format, extent), device, storage.voxels};
  }
  result.coords = integers(buffers.coords, extent.rows, 4);
  result.num_points = integers(buffers.num_points, extent.rows);
  result.num_pillars = integers(buffers.num_pillars, extent.frames);
  if (format.point_map) result.point_to_pillar = integers(buffers.point_to_pillar, extent.points);
  return result;
}

}  // namespace pillarize
