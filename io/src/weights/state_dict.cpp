#include <algorithm>
#include <array>
#include <cmath>
#include <map>
#include <set>

#include "formats.hpp"
#include "pillarize/limits.hpp"
#include "pillarize/text.hpp"

namespace pillarize::io {
namespace {

/// A framework's names for layer i: `list` + i + `linear` or `norm`, then PyTorch's own names.
struct Style {
  /// Empty for a single layer with no number.
  std::string_view list, linear, norm;

  [[nodiscard]] std::string layer(std::size_t index) const {
    return list.empty() ? "" : std::string(list) + to_text(index) + ".";
  }
};

constexpr std::array<Style, 5> styles{{
    {"pfn_layers.", "linear.", "norm."},
    {"vfe_layers.", "linear.", "norm."},
    {"pfn_layers.", "0.", "1."},
    {"vfe_layers.", "0.", "1."},
    {"", "conv.", "bn."},
}};

std::pair<std::string, Style> find_encoder(std::span<const std::string> names,
                                           const WeightOptions& options) {
  std::optional<std::string> wanted = options.prefix;
  if (wanted && !wanted->empty() && !wanted->ends_with('.')) *wanted += '.';
  std::map<std::string, Style> found;
  for (const Style& style : styles) {
    const std::string first = style.layer(0) + std::string(style.linear) + "weight";
    for (const std::string& name : names) {
      if (!name.ends_with(first)) continue;
      const std::string prefix = name.substr(0, name.size() - first.size());
      // Backbones have a `conv` and a `bn` too.
      const bool likely =
          prefix.empty() || prefix.ends_with(style.list.empty() ? "pillar_encoder." : ".");
      if (wanted ? prefix == wanted : likely) found.emplace(prefix, style);
    }
  }
  if (found.empty()) {
    throw InvalidArgument("no name " + (wanted ? "is " + quote(*wanted) + " and then" : "ends in") +
                          " an encoder's first matrix, such as pfn_layers.0.linear.weight or "
                          "vfe_layers.0.0.weight");
  }
  if (found.size() > 1) {
    throw InvalidArgument("there are several encoders, such as " + quote(found.begin()->first) +
                          " and " + quote(found.rbegin()->first) +
                          "; keep one, or choose it with `prefix`");
  }
  return *found.begin();
}

/// The arrays under the encoder's prefix. Each can be taken once.
struct Arrays {
  const std::function<Weights(const std::string&)>& read;
  std::set<std::string> left;

  Weights take(const std::string& name) {
    if (left.erase(name) == 0) throw InvalidArgument(quote(name) + " is missing");
    return naming(quote(name), [&] { return read(name); });
  }

  std::vector<float> take_or(const std::string& name, std::size_t size, float otherwise) {
    return left.contains(name) ? to_floats(take(name)) : std::vector(size, otherwise);
  }
};

Layer take_layer(Arrays& arrays, const std::string& linear, const std::string& norm,
                 float epsilon) {
  const Weights matrix = arrays.take(linear + "weight");
  // A 1 x 1 convolution's matrix has further axes of length 1.
  if (matrix.shape.size() < 2 || checked_size(matrix.shape) == 0 ||
      matrix.shape[0] * matrix.shape[1] != std::ssize(matrix.values)) {
    throw InvalidArgument(quote(linear + "weight") + " has the shape [" + join(matrix.shape) +
                          "], not [outputs, inputs]");
  }
  const std::size_t outputs = matrix.shape[0];
  const bool biased = arrays.left.contains(linear + "bias");
  Layer layer{to_floats(matrix), arrays.take_or(linear + "bias", outputs, 0)};
  if (layer.outputs() != outputs) {
    throw InvalidArgument(quote(linear + "bias") + " does not have " + to_text(outputs) +
                          " values");
  }
  // A layer with neither a bias nor a BatchNorm's statistics has lost them, as parameters() does.
  if (biased && !arrays.left.contains(norm + "running_mean")) return layer;
  arrays.left.erase(norm + "num_batches_tracked");
  return fold(std::move(layer), {.gamma = arrays.take_or(norm + "weight", outputs, 1),
                                 .beta = arrays.take_or(norm + "bias", outputs, 0),
                                 .mean = to_floats(arrays.take(norm + "running_mean")),
                                 .variance = to_floats(arrays.take(norm + "running_var")),
                                 .epsilon = epsilon});
}

}  // namespace

std::string encoder_prefix(std::span<const std::string> names, const WeightOptions& options) {
  return find_encoder(names, options).first;
}

Encoder encoder_from_state(std::span<const std::string> names,
                           const std::function<Weights(const std::string&)>& read,
                           const WeightOptions& options) {
  if (!std::isfinite(options.epsilon) || options.epsilon < 0) {
    throw InvalidArgument("epsilon: " + to_text(options.epsilon) + " is negative or not finite");
  }
  const auto [prefix, style] = find_encoder(names, options);
  Arrays arrays{read, {}};
  for (const std::string& name : names) {
    if (name.starts_with(prefix)) arrays.left.insert(name);
  }
  std::vector<Layer> layers;
  while (std::ssize(layers) < limits::encoder_layers) {
    const std::string layer = prefix + style.layer(layers.size());
    const std::string linear = layer + std::string(style.linear);
    if (!arrays.left.contains(linear + "weight")) break;
    layers.push_back(take_layer(arrays, linear, layer + std::string(style.norm), options.epsilon));
  }
  if (!arrays.left.empty()) {
    throw InvalidArgument(quote(*arrays.left.begin()) + " is no part of " + std::string(rule));
  }
  return Encoder(std::move(layers));
}

}  // namespace pillarize::io
