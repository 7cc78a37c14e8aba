#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <vector>

namespace pillarize {

/// A matrix and a bias, which a ReLU and the maximum over the pillar follow.
struct Layer {
  /// [outputs, inputs], row by row. After the first layer, a row has the columns for the point's
  /// own values and then as many for the pillar's pooled ones.
  std::vector<float> weights{};
  /// One for each output.
  std::vector<float> bias{};

  [[nodiscard]] std::size_t outputs() const { return bias.size(); }
  [[nodiscard]] std::size_t inputs() const { return bias.empty() ? 0 : weights.size() / outputs(); }
  bool operator==(const Layer&) const = default;
};

/// A BatchNorm in evaluation. Each list has a value for each output of its layer.
struct BatchNorm {
  std::vector<float> gamma{}, beta{}, mean{}, variance{};
  float epsilon = 1e-3F;
};

/// The layer and the BatchNorm after it as one layer: computed in double, and rounded once.
Layer fold(Layer layer, const BatchNorm& norm);

/// A trained pillar encoder: rule 9 of docs/contract.md. Copies share the weights.
class Encoder {
 public:
  /// `max_points` is the cap that it was trained with, or 0 if that is not known. Throws
  /// InvalidArgument unless the layers fit each other and the limits, and are finite.
  explicit Encoder(std::vector<Layer> layers, std::int64_t max_points = 0);

  [[nodiscard]] std::span<const Layer> layers() const { return *layers_; }
  /// The channels that it takes for each point, and the features that it gives for each pillar.
  [[nodiscard]] std::size_t channels() const { return layers_->front().inputs(); }
  [[nodiscard]] std::size_t features() const { return layers_->back().outputs(); }
  [[nodiscard]] std::int64_t max_points() const { return max_points_; }

 private:
  std::shared_ptr<const std::vector<Layer>> layers_;
  std::int64_t max_points_;
};

/// An encoder, and what a voxelizer is to give of it beside `features`.
struct Encoding {
  Encoder encoder;
  /// Also the dense canvas: [frames, C, ny, nx], or [frames, ny, nx, C] with `channels_last`.
  bool canvas = false;
  bool channels_last = false;
};

}  // namespace pillarize
