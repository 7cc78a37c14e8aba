#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include "core/plan.hpp"
#include "cpu/emit.hpp"
#include "cpu/groups.hpp"
#include "cpu/scratch.hpp"

namespace pillarize::cpu {

/// Takes groups through one encoder. It never reads what it has written to a result, and one thread
/// uses it at a time.
class FeatureWriter {
 public:
  explicit FeatureWriter(const Encoder& encoder);

  /// Writes the frame's part of `features` and of `canvas`, where the buffers have them.
  void write(const Plan& plan, std::uint32_t frame, const Groups& groups, Emitter& emitter,
             const Destination& to);

  [[nodiscard]] std::size_t bytes() const;

 private:
  /// A layer as multiply() takes it, and its values for the current block of pillars.
  struct PreparedLayer {
    /// A row's own inputs. A layer after the first has as many pooled ones.
    std::size_t inputs;
    /// The outputs, rounded up to whole vectors.
    std::size_t width;
    Scratch<float> memory;
    float *bias, *own_weights, *pooled_weights;
    /// For each pillar, the sums of the bias and the pooled inputs, and the maxima.
    float *initial, *pooled;
    float* output;
  };

  void encode(const Plan& plan, const Groups& groups, Emitter& emitter, std::byte* features);
  void encode_block(const float* rows, std::span<const std::uint32_t> starts);
  void store_block(const Format& format, std::size_t pillars, std::byte* features) const;

  std::vector<PreparedLayer> layers_;
  Scratch<std::uint32_t> starts_;
  Scratch<float> rows_;
  /// What the canvas is scattered from.
  Scratch<std::byte> features_;
  Scratch<std::int32_t> coords_;
};

/// Fills a canvas of `frames` frames from rows of features and their coords.
void write_canvas(const Plan& plan, const std::byte* features, const std::int32_t* coords,
                  std::uint32_t rows, std::uint32_t frames, std::byte* canvas);

inline std::size_t feature_row_bytes(const Format& format) {
  return std::size_t{format.features} * (format.half ? 2 : 4);
}

}  // namespace pillarize::cpu
