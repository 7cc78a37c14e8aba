#include "proto/reply.hpp"

#include <algorithm>
#include <cstdint>
#include <string>
#include <vector>

#include "pillarize/compact.hpp"
#include "pillarize/service_error.hpp"
#include "proto/spread.hpp"

namespace pillarize::wire {
namespace {

using Shape = std::vector<std::int64_t>;

[[noreturn]] void wrong(const std::string& what) {
  throw ServiceError("the server's reply cannot be right: " + what);
}

void encode(const Stats& stats, v1::Stats& message) {
  message.set_points(stats.points);
  message.set_kept(stats.kept);
  message.set_non_finite(stats.non_finite);
  message.set_too_close(stats.too_close);
  message.set_out_of_range(stats.out_of_range);
  message.set_over_max_pillars(stats.over_max_pillars);
  message.set_over_max_points(stats.over_max_points);
  message.set_pillars_found(stats.pillars_found);
}

Stats decode(const v1::Stats& message) {
  return {.points = message.points(),
          .kept = message.kept(),
          .non_finite = message.non_finite(),
          .too_close = message.too_close(),
          .out_of_range = message.out_of_range(),
          .over_max_pillars = message.over_max_pillars(),
          .over_max_points = message.over_max_points(),
          .pillars_found = message.pillars_found()};
}

/// Views the tensors with the types and shapes that the request implies. Of the reply's own words
/// it takes only the number of rows and of kept points, each within the request's bounds.
Result view(const v1::VoxelizeReply& header, const TensorPieces& tensors, const Expected& expected,
            Device device) {
  const ResolvedSpec& spec = *expected.spec;
  const auto points = static_cast<std::int64_t>(expected.capacity.points);
  const auto most_rows = static_cast<std::int64_t>(expected.capacity.rows);
  const auto rows = static_cast<std::int64_t>(tensors[2].bytes.size() / sizeof(std::int32_t));
  if (rows > most_rows || (spec.fixed_shape && !header.compact() && rows != most_rows)) {
    wrong("it has " + std::to_string(rows) + " rows");
  }

  Result result;
  const auto channels = std::ssize(spec.channels);
  result.voxels.type = spec.dtype;
  if (spec.layout == Layout::mean) {
    result.voxels.shape = {rows, channels};
  } else if (spec.layout != Layout::dynamic && !header.compact()) {
    result.voxels.shape = {rows, spec.max_points, channels};
  } else if (spec.layout != Layout::dynamic) {
    const std::int64_t kept = header.voxels_shape().empty() ? 0 : header.voxels_shape(0);
    result.voxels.type = ScalarType::float32;
    result.voxels.shape = {std::clamp<std::int64_t>(kept, 0, points), std::ssize(spec.fields)};
  }
  if (!std::ranges::equal(header.voxels_shape(), result.voxels.shape) ||
      (result.voxels.present() && header.dtype() != static_cast<int>(result.voxels.type))) {
    wrong("voxels has the wrong shape or type");
  }
  const auto indices = [](Shape shape) {
    return Tensor{.type = ScalarType::int32, .shape = std::move(shape)};
  };
  result.coords = indices({rows, 4});
  result.num_points = indices({rows});
  result.num_pillars = indices({static_cast<std::int64_t>(expected.frames)});
  if (spec.point_map) result.point_to_pillar = indices({points});

  for (std::size_t i = 0; i < tensors.size(); ++i) {
    const auto& [name, member] = result_tensors[i];
    const auto& [bytes, owner] = tensors[i];
    Tensor& tensor = result.*member;
    if (bytes.size() != (tensor.present() ? tensor.size() * size_of(tensor.type) : 0)) {
      wrong(std::string(name) + " has " + std::to_string(bytes.size()) + " bytes");
    }
    if (!tensor.present()) continue;
    tensor.data = const_cast<std::byte*>(bytes.data());
    tensor.device = device;
    tensor.owner = owner;
  }
  return result;
}

/// Whether every `step`th value from `first` on is in [low, high).
bool within(std::span<const std::int32_t> values, std::int64_t low, std::int64_t high,
            std::size_t first = 0, std::size_t step = 1) {
  const auto span = static_cast<std::uint64_t>(high - low);
  bool outside = false;
  for (std::size_t i = first; i < values.size(); i += step) {
    outside |= static_cast<std::uint64_t>(values[i] - low) >= span;
  }
  return !outside;
}

void check_indices(const Result& result, const Expected& expected) {
  const ResolvedSpec& spec = *expected.spec;
  const auto values = [](const Tensor& tensor) { return tensor.values<const std::int32_t>(); };
  const std::int64_t rows = result.num_points.shape[0];

  const std::array<std::int64_t, 4> ends{result.num_pillars.shape[0], spec.grid_size[2],
                                         spec.grid_size[1], spec.grid_size[0]};
  for (std::size_t column = 0; column < ends.size(); ++column) {
    if (!within(values(result.coords), spec.fixed_shape ? -1 : 0, ends[column], column, 4)) {
      wrong("coords lie outside the grid");
    }
  }
  const auto points = static_cast<std::int64_t>(expected.capacity.points);
  if (!within(values(result.num_points), 0, (spec.max_points > 0 ? spec.max_points : points) + 1)) {
    wrong("num_points is out of bounds");
  }
  std::int64_t pillars = 0;
  for (const std::int32_t count : values(result.num_pillars)) pillars += count;
  if (!within(values(result.num_pillars), 0,
              (spec.max_pillars > 0 ? spec.max_pillars : rows) + 1) ||
      (!spec.fixed_shape && pillars != rows)) {
    wrong("num_pillars does not match the rows");
  }
  if (spec.point_map && !within(values(result.point_to_pillar), -1, rows)) {
    wrong("point_to_pillar names a row that is not there");
  }
}

}  // namespace

TensorPieces encode(const Result& result, v1::VoxelizeReply& header) {
  header.mutable_voxels_shape()->Assign(result.voxels.shape.begin(), result.voxels.shape.end());
  header.set_dtype(static_cast<v1::ScalarType>(result.voxels.type));
  header.mutable_grid_size()->Assign(result.grid_size.begin(), result.grid_size.end());
  for (const Stats& stats : result.stats) encode(stats, *header.add_stats());

  TensorPieces tensors;
  for (std::size_t i = 0; i < tensors.size(); ++i) {
    const Tensor& tensor = result.*result_tensors[i].second;
    if (tensor.present()) tensors[i] = {tensor.bytes(), tensor.owner};
  }
  return tensors;
}

Pieces serialize_reply(const v1::VoxelizeReply& header, const TensorPieces& tensors) {
  std::vector<Blob> blobs;
  for (std::size_t i = 0; i < tensors.size(); ++i) {
    if (!tensors[i].bytes.empty()) blobs.push_back({static_cast<int>(i) + 1, tensors[i]});
  }
  return serialize(header, blobs);
}

TensorPieces parse_reply(Parts message, v1::VoxelizeReply& header, const Allocator& allocator) {
  TensorPieces tensors;
  try {
    for (Blob& blob : parse(message, header, {1, 2, 3, 4, 5}, allocator)) {
      tensors[blob.field - 1] = std::move(blob.piece);
    }
  } catch (const InvalidArgument& error) {
    wrong(error.what());
  }
  return tensors;
}

Result decode(const v1::VoxelizeReply& header, const TensorPieces& tensors,
              const Expected& expected, const Allocator& allocator, Device device) {
  const ResolvedSpec& spec = *expected.spec;
  if (!std::ranges::equal(header.grid_size(), spec.grid_size)) wrong("it is for another grid");
  if (header.stats_size() != static_cast<std::int64_t>(expected.frames)) {
    wrong("it has stats for " + std::to_string(header.stats_size()) + " frames");
  }
  Result result = view(header, tensors, expected, device);
  result.grid_size = spec.grid_size;
  for (const v1::Stats& stats : header.stats()) result.stats.push_back(decode(stats));

  if (!header.compact()) {
    if (!device.is_cuda()) check_indices(result, expected);
    return result;
  }
  if (device.is_cuda()) wrong("it is compact, but in device memory");
  try {
    return expand(spec, result, allocator, spread);
  } catch (const InvalidArgument& error) {
    wrong(error.what());
  }
}

}  // namespace pillarize::wire
