#include "pillarize/outline.hpp"

#include <algorithm>
#include <utility>

#include "core/text.hpp"
#include "pillarize/limits.hpp"

namespace pillarize {
namespace {

template <typename... Parts>
[[noreturn]] void malformed(const Parts&... parts) {
  refuse("the result is malformed: ", parts...);
}

std::int64_t pillars_of(const ResolvedSpec& spec, const Stats& frame) {
  return spec.capped ? std::min(spec.max_pillars, frame.pillars_found) : frame.pillars_found;
}

std::int64_t rows_of(const ResolvedSpec& spec, const Outputs& outputs, const Stats& frame) {
  return spec.fixed_shape && !outputs.compact ? spec.max_pillars : pillars_of(spec, frame);
}

bool adds_up(const ResolvedSpec& spec, const Stats& stats) {
  for (const auto& [name, member] : stats_members) {
    if (stats.*member < 0 || stats.*member > limits::points_per_frame) return false;
  }
  return stats.points == stats.kept + stats.non_finite + stats.too_close + stats.out_of_range +
                             stats.over_max_pillars + stats.over_max_points &&
         pillars_of(spec, stats) <= stats.kept;
}

void check_indices(const Result& result, const ResolvedSpec& spec, const Outputs& outputs) {
  const auto values = [](const Tensor& tensor) { return tensor.values<std::uint32_t>().data(); };
  const std::uint32_t* coords = values(result.coords);
  const std::uint32_t* counts = values(result.num_points);
  const std::uint32_t* map = values(result.point_to_pillar);
  const auto [nx, ny, nz] = spec.grid_size;
  const std::uint32_t max_points = spec.capped ? spec.max_points : ~0U;
  std::uint32_t first = 0;
  for (std::uint32_t frame = 0; frame < result.stats.size(); ++frame) {
    const Stats& stats = result.stats[frame];
    const std::uint32_t pillars = pillars_of(spec, stats);
    const std::uint32_t end = first + rows_of(spec, outputs, stats);
    bool wrong = values(result.num_pillars)[frame] != pillars;
    std::int64_t kept = 0;
    for (std::size_t row = first; row < end; ++row) {
      const std::uint32_t* at = coords + 4 * row;
      wrong |= row < first + pillars ? at[0] != frame || at[1] >= nz || at[2] >= ny ||
                                           at[3] >= nx || counts[row] - 1 >= max_points
                                     : (at[0] & at[1] & at[2] & at[3]) != ~0U || counts[row] != 0;
      kept += counts[row];
    }
    if (wrong || kept != stats.kept) {
      malformed("frame ", frame, " has impossible coords, num_points or num_pillars");
    }
    for (std::int64_t i = 0; spec.point_map && i < stats.points; ++i, ++map) {
      wrong |= *map != ~0U && *map - first >= pillars;
    }
    if (wrong) malformed("point_to_pillar names a row that frame ", frame, " does not have");
    first = end;
  }
}

}  // namespace

Outputs outputs_of(const ResolvedSpec& spec, const Encoding& encoding) {
  const Encoder& encoder = encoding.encoder;
  if (spec.layout == Layout::mean || spec.layout == Layout::dynamic) {
    refuse("layout: an encoder needs each point's channels, which ", name_of(*spec.layout),
           " does not have; give the layout that it was trained with");
  }
  if (encoder.channels() != spec.channels.size()) {
    refuse("the encoder takes ", encoder.channels(), " channels, but the spec has ",
           spec.channels.size(), " (", join(spec.channels),
           "); give the layout that it was trained with");
  }
  if (encoder.max_points() != 0 && encoder.max_points() != spec.max_points) {
    refuse("the encoder was made for a max_points of ", encoder.max_points(), ", but the spec has ",
           spec.capped ? to_text(spec.max_points) : "no cap");
  }
  return {static_cast<std::int64_t>(encoder.features()), encoding.canvas, encoding.channels_last};
}

Outputs outputs_of(const Result& result) {
  const std::int64_t features = result.features.present() ? result.features.shape.back() : 0;
  if (features < 0 || features > limits::encoder_width) malformed("it has ", features, " features");
  const std::vector<std::int64_t>& canvas = result.canvas.shape;
  const auto [nx, ny, nz] = result.grid_size;
  return {features, result.canvas.present(),
          canvas.size() == 4 && canvas[1] == ny && canvas[2] == nx && canvas[3] == features};
}

void set_outline(Result& result, const ResolvedSpec& spec, const Outputs& outputs,
                 const Extent& extent) {
  const auto set = [](Tensor& tensor, ScalarType type, std::initializer_list<std::int64_t> shape) {
    tensor.type = type;
    tensor.shape = shape;
  };
  const auto channels = std::ssize(spec.channels);
  if (spec.packed) {
    set(result.voxels, spec.dtype, {extent.kept, channels});
  } else if (spec.layout == Layout::dynamic || outputs.features != 0) {
    result.voxels = {};
  } else if (spec.layout == Layout::mean) {
    set(result.voxels, spec.dtype, {extent.rows, channels});
  } else if (!spec.capped) {
    refuse("capped: without caps there is nothing to pad to; use packed, the mean layout or an ",
           "encoder");
  } else if (outputs.compact) {
    set(result.voxels, ScalarType::float32, {extent.kept, std::ssize(spec.fields)});
  } else {
    set(result.voxels, spec.dtype, {extent.rows, spec.max_points, channels});
  }
  set(result.coords, ScalarType::int32, {extent.rows, 4});
  set(result.num_points, ScalarType::int32, {extent.rows});
  set(result.num_pillars, ScalarType::int32, {extent.frames});
  if (spec.point_map) set(result.point_to_pillar, ScalarType::int32, {extent.points});
  if (outputs.features != 0) set(result.features, spec.dtype, {extent.rows, outputs.features});
  result.grid_size = spec.grid_size;
  if (!outputs.canvas) return;

  const auto [nx, ny, nz] = spec.grid_size;
  if (outputs.features == 0) refuse("canvas: it needs an encoder");
  if (nz != 1) refuse("canvas: it needs a grid of one layer, and this one has ", nz);
  if (nx * ny > limits::rows_per_call / std::max<std::int64_t>(extent.frames, 1)) {
    refuse("canvas: it would have more than ", limits::rows_per_call, " cells");
  }
  if (outputs.compact) return;
  if (outputs.channels_last) {
    set(result.canvas, spec.dtype, {extent.frames, ny, nx, outputs.features});
  } else {
    set(result.canvas, spec.dtype, {extent.frames, outputs.features, ny, nx});
  }
}

Result outline(const ResolvedSpec& spec, const Outputs& outputs, const Extent& extent) {
  Result result;
  set_outline(result, spec, outputs, extent);
  return result;
}

Extent extent_of(const ResolvedSpec& spec, const Outputs& outputs, std::span<const Stats> stats) {
  Extent extent{std::ssize(stats), 0, 0, 0};
  for (const Stats& frame : stats) {
    if (!adds_up(spec, frame)) malformed("its stats do not add up");
    extent.points += frame.points;
    extent.rows += rows_of(spec, outputs, frame);
    extent.kept += frame.kept;
  }
  if (extent.points > limits::points_per_call || extent.rows > limits::rows_per_call) {
    malformed("it counts ", extent.points, " points in ", extent.rows, " rows");
  }
  return extent;
}

void check_result(const Result& result, const ResolvedSpec& spec, const Outputs& outputs) {
  const Result wanted = outline(spec, outputs, extent_of(spec, outputs, result.stats));
  if (result.grid_size != wanted.grid_size) malformed("it is for another grid");
  for (const auto& [name, member] : result_tensors) {
    const Tensor& tensor = result.*member;
    const Tensor& model = wanted.*member;
    if (!model.present() && tensor.present()) malformed("its spec gives no ", name);
    if (model.present() && (tensor.shape != model.shape || tensor.type != model.type ||
                            tensor.device != result.coords.device)) {
      malformed(name, " is not [", join(model.shape), "] ", name_of(model.type), " on ",
                result.coords.device.name());
    }
  }
  if (!result.coords.device.is_cuda()) check_indices(result, spec, outputs);
}

Result view_result(const TensorBytes& tensors, std::vector<Stats> stats, const ResolvedSpec& spec,
                   const Outputs& outputs, Device device) {
  Result result = outline(spec, outputs, extent_of(spec, outputs, stats));
  result.stats = std::move(stats);
  for (std::size_t i = 0; i < tensors.size(); ++i) {
    const auto& [name, member] = result_tensors[i];
    Tensor& tensor = result.*member;
    if (tensors[i].size() != tensor.bytes().size()) {
      malformed(name, " has ", tensors[i].size(), " bytes, not ", tensor.bytes().size());
    }
    if (!tensor.present()) continue;
    if (reinterpret_cast<std::uintptr_t>(tensors[i].data()) % size_of(tensor.type) != 0) {
      malformed(name, " is not aligned");
    }
    tensor.data = const_cast<std::byte*>(tensors[i].data());
    tensor.device = device;
  }
  check_result(result, spec, outputs);
  return result;
}

}  // namespace pillarize
