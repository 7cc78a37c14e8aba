#include "proto/reply.hpp"

#include <algorithm>
#include <cstdint>
#include <string>
#include <utility>
#include <vector>

#include "pillarize/compact.hpp"
#include "pillarize/outline.hpp"
#include "pillarize/service_error.hpp"

namespace pillarize::wire {
namespace {

using Message = v1::VoxelizeReply;

/// The field of each of result_tensors.
constexpr std::initializer_list<int> tensor_fields{
    Message::kVoxelsFieldNumber,        Message::kCoordsFieldNumber,
    Message::kNumPointsFieldNumber,     Message::kNumPillarsFieldNumber,
    Message::kPointToPillarFieldNumber, Message::kFeaturesFieldNumber,
    Message::kCanvasFieldNumber};
static_assert(tensor_fields.size() == result_tensors.size());

/// The tensor whose type is the message's `dtype`.
const Tensor& typed(const Result& result) {
  return result.features.present() ? result.features : result.voxels;
}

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

}  // namespace

TensorPieces encode(const Result& result, v1::VoxelizeReply& header) {
  header.mutable_voxels_shape()->Assign(result.voxels.shape.begin(), result.voxels.shape.end());
  header.mutable_features_shape()->Assign(result.features.shape.begin(),
                                          result.features.shape.end());
  header.mutable_canvas_shape()->Assign(result.canvas.shape.begin(), result.canvas.shape.end());
  header.set_dtype(static_cast<v1::ScalarType>(typed(result).type));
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
    if (!tensors[i].bytes.empty()) blobs.push_back({tensor_fields.begin()[i], tensors[i]});
  }
  return serialize(header, blobs);
}

TensorPieces parse_reply(Parts message, v1::VoxelizeReply& header, const Allocator& allocator,
                         const Spreader& spread) {
  TensorPieces tensors;
  try {
    for (Blob& blob : parse(message, header, tensor_fields, allocator, spread)) {
      tensors[std::ranges::find(tensor_fields, blob.field) - tensor_fields.begin()] =
          std::move(blob.piece);
    }
  } catch (const InvalidArgument& error) {
    wrong(error.what());
  }
  return tensors;
}

Result decode(const v1::VoxelizeReply& header, const TensorPieces& tensors,
              const Expected& expected, const Allocator& allocator, Device device,
              const Spreader& spread) {
  const ResolvedSpec& spec = *expected.spec;
  if (!std::ranges::equal(header.grid_size(), spec.grid_size)) wrong("it is for another grid");
  if (header.stats_size() != static_cast<std::int64_t>(expected.frames)) {
    wrong("it has stats for " + std::to_string(header.stats_size()) + " frames");
  }
  std::vector<Stats> stats;
  for (const v1::Stats& frame : header.stats()) stats.push_back(decode(frame));
  TensorBytes bytes;
  std::ranges::transform(tensors, bytes.begin(), &Piece::bytes);
  try {
    Outputs outputs = expected.outputs;
    outputs.compact = header.compact();
    const std::int64_t points = extent_of(spec, outputs, stats).points;
    if (std::cmp_not_equal(points, expected.capacity.points)) wrong("it is for other points");
    Result result = view_result(bytes, std::move(stats), spec, outputs, device);
    if (!std::ranges::equal(header.voxels_shape(), result.voxels.shape) ||
        !std::ranges::equal(header.features_shape(), result.features.shape) ||
        !std::ranges::equal(header.canvas_shape(), result.canvas.shape) ||
        (typed(result).present() && header.dtype() != static_cast<int>(typed(result).type))) {
      wrong("a tensor has the wrong shape or type");
    }
    for (std::size_t i = 0; i < tensors.size(); ++i) {
      (result.*result_tensors[i].second).owner = tensors[i].owner;
    }
    return outputs.compact ? expand(spec, result, allocator, spread, expected.outputs)
                           : std::move(result);
  } catch (const InvalidArgument& error) {
    wrong(error.what());
  }
}

}  // namespace pillarize::wire
