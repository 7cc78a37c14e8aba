#include "cuda/consumers.hpp"

#include <algorithm>
#include <bit>
#include <span>
#include <utility>

#include "pillarize/memory.hpp"

namespace pillarize::cuda {
namespace {

std::uint32_t take(WarpSpace& space, std::size_t bytes) {
  return std::exchange(space.bytes, space.bytes + round_up(bytes, 16));
}

/// 4 or 5 if a point has that many fields and its channels are its first planes, which then stay in
/// registers. Otherwise 0.
std::uint32_t known_fields(const Format& format) {
  const bool is_common = format.fields == 4 || format.fields == 5;
  return is_common && format.planes_in_order && !format.needs_distances ? format.fields : 0;
}

/// What PillarReader needs, but for the slots.
WarpSpace reader_space(const Format& format, std::uint32_t pillars, std::uint32_t window) {
  WarpSpace space{pillars, window};
  take(space, 4 * format.fields * window);
  space.owners = take(space, window);
  space.derived = take(space, known_fields(format) == 0 ? 4 * 32 * derived_planes : 0);
  return space;
}

/// The kernel has loops for 12, 16 and `held_inputs` inputs.
std::uint32_t padded_inputs(std::uint32_t inputs) {
  const std::uint32_t whole = (inputs - 1) / held_inputs * held_inputs, rest = inputs - whole;
  return whole + (rest <= 12 ? 12 : rest <= 16 ? 16 : held_inputs);
}

}  // namespace

std::uint32_t averaged_fields(const Format& format) {
  return format.rows == Rows::mean ? format.fields : format.needs_mean ? 3 : 0;
}

Consumer emitter_for(const Format& format) {
  constexpr std::uint32_t budget = 11 << 10;
  const std::uint32_t row_bytes =
      format.rows == Rows::packed ? format.slot_bytes : format.row_bytes;
  Consumer consumer{.word_bytes = row_bytes % 16 == 0  ? 16U
                                  : row_bytes % 4 == 0 ? 4U
                                                       : 2U,
                    .piece_passes = format.rows == Rows::slots || format.rows == Rows::packed};
  WarpSpace& space = consumer.space = {32, limits::points_per_frame};
  const bool as_gathered =
      !format.decorated && !format.half && format.slot_bytes % consumer.word_bytes == 0;
  for (std::uint32_t window = piece_points; format.rows != Rows::none; window /= 2) {
    space = reader_space(format, 32, window);
    if (format.rows != Rows::mean && !as_gathered)
      space.slots = take(space, window * format.slot_bytes + 16 * 33);
    if (space.bytes <= budget || window == 8) break;
  }
  consumer.kernel = {
      emit_kernel(format.rows == Rows::none ? 0 : known_fields(format), can_be_large(format)),
      32 * emit_warps, emit_warps * space.bytes};
  return consumer;
}

Consumer encoder_for(const Format& format, const Encoder& encoder, DeviceEncoder& on_device) {
  Consumer consumer{};
  WarpSpace& space = consumer.space;
  on_device.count = encoder.layers().size();
  for (std::uint32_t window = on_device.count == 1 ? piece_points : piece_points / 2;;
       window /= 2) {
    space = reader_space(format, std::max(window / 4, 4U), window);
    space.slots = take(space, 4 * padded_inputs(encoder.channels()) * (window + 1));
    for (std::uint32_t l = 0; l < on_device.count; ++l) {
      const Layer& layer = encoder.layers()[l];
      DeviceLayer& to = on_device.layers[l];
      to.inputs = padded_inputs(l == 0 ? layer.inputs() : layer.inputs() / 2);
      to.width = layer.outputs() <= 32 ? 32 : round_up(layer.outputs(), 64);
      const std::uint32_t pitch = l + 1 < on_device.count   ? to.width
                                  : to.inputs > held_inputs ? last_sums_pitch
                                                            : 0;
      to.values = take(space, 4 * pitch * (window + 1));
      to.pooled = take(space, 4 * to.width * (l + 1 < on_device.count ? space.pillars : 1));
      to.partial_sums = take(space, l > 0 ? 4 * to.width * space.pillars : 0);
    }
    // Even the widest encoder then stays under the 64 KiB of Turing.
    if (space.bytes <= 32 << 10 || window == 8) break;
  }
  consumer.piece_passes = on_device.count;
  for (DeviceLayer& layer : std::span(on_device.layers, on_device.count)) {
    layer.large_maxima = averaged_fields(format) + consumer.large_maxima;
    consumer.large_maxima += layer.width;
  }
  const bool deep = std::ranges::any_of(on_device.layers,
                                        [](const DeviceLayer& layer) { return layer.inputs > 16; });
  consumer.kernel = {encode_kernel(known_fields(format), deep, can_be_large(format)), 32,
                     space.bytes};
  return consumer;
}

std::vector<float> device_weights(const Layer& layer, const DeviceLayer& padded, bool first) {
  const std::size_t own = first ? layer.inputs() : layer.inputs() / 2;
  const std::size_t block = (1 + 2 * padded.inputs) * 64;
  std::vector<float> values((padded.width + 63) / 64 * block);
  for (std::size_t out = 0; out < layer.outputs(); ++out) {
    float* const column = &values[out / 64 * block + out % 64];
    column[0] = layer.bias[out];
    for (std::size_t in = 0; in < layer.inputs(); ++in) {
      column[(1 + in / own * padded.inputs + in % own) * 64] =
          layer.weights[out * layer.inputs() + in];
    }
  }
  return values;
}

}  // namespace pillarize::cuda
