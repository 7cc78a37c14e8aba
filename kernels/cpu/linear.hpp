#pragma once

#include <cstddef>
#include <cstdint>

namespace pillarize::cpu {

/// Rows are multiplied this many at a time.
inline constexpr std::uint32_t tile_rows = 6;

/// Rows times a matrix, with one fused multiply-add for each input, in order. Every array that is
/// indexed by row must reach to a multiple of `tile_rows`.
struct Linear {
  /// [rows, input_pitch], of which the first `inputs` columns count.
  const float* input;
  std::size_t rows, input_pitch, inputs;
  /// [inputs, width]. The width is a multiple of `max_lanes`.
  const float* weights;
  std::size_t width;
  /// A row's sums begin at `initial + pillar * initial_pitch`.
  const float* initial;
  std::size_t initial_pitch;
  const std::uint32_t* pillar_of_row;
  /// [rows, width], or null.
  float* output;
  /// [pillars, width], starting at +0.0, or null. If it is given, the outputs go through a ReLU,
  /// and it takes each pillar's maximum.
  float* pooled;
};

void multiply(const Linear& linear);

}  // namespace pillarize::cpu
