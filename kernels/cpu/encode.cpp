#include "cpu/encode.hpp"

#include <algorithm>
#include <array>
#include <cstring>

#include "cpu/linear.hpp"
#include "cpu/scatter.hpp"
#include "cpu/vector.hpp"
#include "pillarize/limits.hpp"
#include "pillarize/memory.hpp"

namespace pillarize::cpu {
namespace {

/// Pillars go through all the layers in blocks of at most this many rows, which stay in the cache.
/// A pillar with more is a block by itself, and is taken a chunk of this many at a time.
constexpr std::uint32_t block_rows = 32 * tile_rows;

/// Rows that only fill up the last tile belong to a spare pillar, after the block's own.
constexpr std::uint32_t block_pillars = block_rows + tile_rows;

/// Most pillars have no more rows than this, so labelling them in such steps spares a branch.
constexpr std::uint32_t label_step = 8;
static_assert(label_step >= tile_rows);

using RowLabels = std::array<std::uint32_t, block_rows + label_step>;

/// Each row's pillar, counted from the block's first, for the chunk of rows [first, end).
void label_rows(std::span<const std::uint32_t> starts, std::uint32_t first, std::uint32_t end,
                RowLabels& pillar_of_row) {
  const std::uint32_t pillars = starts.size() - 1;
  for (std::uint32_t pillar = 0; pillar < pillars; ++pillar) {
    const std::uint32_t last = std::min(starts[pillar + 1], end);
    for (std::uint32_t row = std::max(starts[pillar], first); row < last; row += label_step)
      std::fill_n(&pillar_of_row[row - first], label_step, pillar);
  }
  std::fill_n(&pillar_of_row[end - first], label_step, pillars);
}

}  // namespace

FeatureWriter::FeatureWriter(const Encoder& encoder) {
  for (const Layer& given : encoder.layers()) {
    const std::size_t inputs = layers_.empty() ? given.inputs() : given.inputs() / 2;
    const std::size_t width = round_up(given.outputs(), max_lanes);
    PreparedLayer& layer = layers_.emplace_back(PreparedLayer{inputs, width});
    const std::size_t floats = width * (1 + 2 * inputs + 2 * block_pillars + block_rows);
    layer.bias = layer.memory.reserve(floats);
    layer.own_weights = layer.bias + width;
    layer.pooled_weights = layer.own_weights + width * inputs;
    layer.initial = layer.pooled_weights + width * inputs;
    layer.pooled = layer.initial + width * block_pillars;
    layer.output = layer.pooled + width * block_pillars;
    std::fill_n(layer.bias, floats, 0.0F);
    std::ranges::copy(given.bias, layer.bias);
    for (std::size_t out = 0; out < given.outputs(); ++out) {
      for (std::size_t in = 0; in < given.inputs(); ++in)
        layer.own_weights[in * width + out] = given.weights[out * given.inputs() + in];
    }
  }
}

void FeatureWriter::write(const Plan& plan, std::uint32_t frame, const Groups& groups,
                          Emitter& emitter, const Destination& to) {
  const Buffers& out = to.buffers;
  const std::size_t row_bytes = feature_row_bytes(plan.format);
  const std::size_t used_bytes = groups.pillars * row_bytes;
  std::span<std::byte> features;
  if (!out.features.empty()) {
    features =
        out.features.subspan(to.first_row * row_bytes, rows_of(plan.format, groups) * row_bytes);
    std::ranges::fill(features.subspan(used_bytes), std::byte{0});
  }
  if (!plan.outputs.canvas || plan.outputs.compact) {
    encode(plan, groups, emitter, features.data());
    return;
  }
  std::byte* const staged = features_.reserve(used_bytes);
  encode(plan, groups, emitter, staged);
  if (!features.empty()) std::copy_n(staged, used_bytes, features.data());
  std::int32_t* const coords = coords_.reserve(std::size_t{4} * groups.pillars);
  write_coords(plan.grid, 0, groups, coords);
  const auto [nx, ny, nz] = plan.spec.grid_size;
  write_canvas(plan, staged, coords, groups.pillars, 1, &out.canvas[row_bytes * nx * ny * frame]);
}

std::size_t FeatureWriter::bytes() const {
  std::size_t bytes = starts_.bytes() + rows_.bytes() + features_.bytes() + coords_.bytes();
  for (const PreparedLayer& layer : layers_) bytes += layer.memory.bytes();
  return bytes;
}

void FeatureWriter::encode(const Plan& plan, const Groups& groups, Emitter& emitter,
                           std::byte* features) {
  const Format& format = plan.format;
  const std::uint32_t pillars = groups.pillars;
  const std::size_t channels = format.channels;
  const std::span starts(starts_.reserve(pillars + 1), pillars + 1);
  starts[0] = 0;
  for (std::uint32_t pillar = 0; pillar < pillars; ++pillar) {
    const std::uint32_t count = groups.counts[pillar];
    const bool padded = both(format.capped, count < format.max_points);
    starts[pillar + 1] = starts[pillar] + count + (padded ? 1 : 0);
  }
  // No point overwrites the rows that stand for padding, or those that fill up the last tile.
  const std::size_t floats = (starts.back() + tile_rows) * channels;
  float* const rows = rows_.reserve(floats);
  std::fill_n(rows, floats, 0.0F);
  emitter.write_floats(plan, groups, starts.data(), rows);

  for (std::uint32_t first = 0, end = 0; first < pillars; first = end) {
    do {
      ++end;
    } while (end < pillars && starts[end + 1] - starts[first] <= block_rows);
    encode_block(rows, starts.subspan(first, end - first + 1));
    store_block(format, end - first, features + first * feature_row_bytes(format));
  }
}

/// `starts` has the first row of each of the block's pillars, and then the end of the last.
void FeatureWriter::encode_block(const float* rows, std::span<const std::uint32_t> starts) {
  const std::size_t pillars = starts.size() - 1;
  const bool one_chunk = starts.back() - starts.front() <= block_rows;
  RowLabels pillar_of_row;

  for (std::size_t pooling = 0; pooling < layers_.size(); ++pooling) {
    const PreparedLayer& next = layers_[pooling];
    std::fill_n(next.pooled, (pillars + 1) * next.width, 0.0F);
    if (pooling > 0) {
      const PreparedLayer& before = layers_[pooling - 1];
      multiply({.input = before.pooled,
                .rows = pillars,
                .input_pitch = before.width,
                .inputs = next.inputs,
                .weights = next.pooled_weights,
                .width = next.width,
                .initial = next.bias,
                .initial_pitch = 0,
                .pillar_of_row = pillar_of_row.data(),
                .output = next.initial,
                .pooled = nullptr});
    }
    for (std::uint32_t first = starts.front(); first < starts.back(); first += block_rows) {
      const std::uint32_t end = std::min(first + block_rows, starts.back());
      if (!one_chunk || pooling == 0) label_rows(starts, first, end, pillar_of_row);
      // Only one chunk's outputs are kept, so with several the earlier layers are worked out again.
      for (std::size_t i = one_chunk ? pooling : 0; i <= pooling; ++i) {
        const PreparedLayer& layer = layers_[i];
        multiply({.input = i == 0 ? rows + first * layer.inputs : layers_[i - 1].output,
                  .rows = end - first,
                  .input_pitch = i == 0 ? layer.inputs : layers_[i - 1].width,
                  .inputs = layer.inputs,
                  .weights = layer.own_weights,
                  .width = layer.width,
                  .initial = i == 0 ? layer.bias : layer.initial,
                  .initial_pitch = i == 0 ? 0 : layer.width,
                  .pillar_of_row = pillar_of_row.data(),
                  .output = i + 1 < layers_.size() ? layer.output : nullptr,
                  .pooled = layer.pooled});
      }
    }
  }
}

void FeatureWriter::store_block(const Format& format, std::size_t pillars,
                                std::byte* features) const {
  const PreparedLayer& last = layers_.back();
  const std::size_t row_bytes = feature_row_bytes(format);
  std::array<std::uint16_t, limits::encoder_width> halves;
  for (std::size_t pillar = 0; pillar < pillars; ++pillar) {
    const float* values = last.pooled + pillar * last.width;
    if (format.half) to_half(values, format.features, halves.data());
    std::memcpy(features + pillar * row_bytes,
                format.half ? static_cast<const void*>(halves.data()) : values, row_bytes);
  }
}

void write_canvas(const Plan& plan, const std::byte* features, const std::int32_t* coords,
                  std::uint32_t rows, std::uint32_t frames, std::byte* canvas) {
  scatter({.features = features,
           .coords = coords,
           .canvas = canvas,
           .rows = rows,
           .channels = plan.format.features,
           .value_bytes = plan.format.half ? 2U : 4U,
           .frames = frames,
           .height = static_cast<std::uint32_t>(plan.spec.grid_size[1]),
           .width = static_cast<std::uint32_t>(plan.spec.grid_size[0]),
           .channels_last = plan.outputs.channels_last});
}

}  // namespace pillarize::cpu
