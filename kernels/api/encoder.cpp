#include "pillarize/encoder.hpp"

#include <algorithm>
#include <cmath>
#include <utility>

#include "core/float_mode.hpp"
#include "core/text.hpp"
#include "pillarize/limits.hpp"

namespace pillarize {
namespace {

void check_shape(const Layer& layer) {
  if (layer.inputs() == 0 || layer.inputs() * layer.outputs() != layer.weights.size()) {
    refuse("encoder: ", layer.weights.size(), " weights are not a row for each of ",
           layer.outputs(), " outputs");
  }
}

bool is_finite(const std::vector<float>& values) {
  return std::ranges::all_of(values, [](float value) { return std::isfinite(value); });
}

}  // namespace

Layer fold(Layer layer, const BatchNorm& norm) {
  const DefaultFloatMode mode;
  check_shape(layer);
  for (const auto* values : {&norm.gamma, &norm.beta, &norm.mean, &norm.variance}) {
    if (values->size() != layer.outputs()) {
      refuse("encoder: a BatchNorm of ", values->size(), " values follows a layer of ",
             layer.outputs(), " outputs");
    }
  }
  for (std::size_t out = 0; out < layer.outputs(); ++out) {
    const double scale = norm.gamma[out] / std::sqrt(double{norm.variance[out]} + norm.epsilon);
    for (float& weight : std::span(layer.weights).subspan(out * layer.inputs(), layer.inputs())) {
      weight = static_cast<float>(scale * weight);
    }
    layer.bias[out] =
        static_cast<float>(norm.beta[out] + scale * (double{layer.bias[out]} - norm.mean[out]));
  }
  return layer;
}

Encoder::Encoder(std::vector<Layer> layers, std::int64_t max_points) : max_points_(max_points) {
  if (layers.empty() || layers.size() > limits::encoder_layers) {
    refuse("encoder: it has ", layers.size(), " layers; give between 1 and ",
           limits::encoder_layers);
  }
  if (max_points < 0) refuse("encoder: max_points is ", max_points);
  for (std::size_t i = 0; i < layers.size(); ++i) {
    const Layer& layer = layers[i];
    check_shape(layer);
    if (i > 0 && layer.inputs() != 2 * layers[i - 1].outputs()) {
      refuse("encoder: layer ", i, " takes ", layer.inputs(), " inputs, but the one before gives ",
             layers[i - 1].outputs(), " for the point and as many for the pillar");
    }
    if (layer.outputs() > limits::encoder_width || layers[0].inputs() > limits::channels) {
      refuse("encoder: layer ", i, " is ", layer.inputs(), " > ", layer.outputs(),
             "; the limit is a width of ", limits::encoder_width);
    }
    if (!is_finite(layer.weights) || !is_finite(layer.bias)) {
      refuse("encoder: layer ", i, " has a weight that is not finite");
    }
  }
  layers_ = std::make_shared<const std::vector<Layer>>(std::move(layers));
}

}  // namespace pillarize
