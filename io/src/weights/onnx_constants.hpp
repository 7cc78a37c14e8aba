#pragma once

#include <onnx/onnx_pb.h>

#include <cstdint>
#include <filesystem>
#include <functional>
#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "formats.hpp"

namespace pillarize::io {

using Integers = std::vector<std::int64_t>;

/// Null if the node has none of that name.
const onnx::AttributeProto* attribute(const onnx::NodeProto& node, std::string_view name);
std::int64_t integer(const onnx::NodeProto& node, std::string_view name, std::int64_t otherwise);

/// Empty for an input that is left out.
std::string input(const onnx::NodeProto& node, int index);

/// An axis counted from the front. Throws InvalidArgument if there is no such axis.
std::size_t axis_index(std::int64_t axis, std::size_t rank);

/// Works out a graph's weights and shape arguments, when they are asked for.
class Constants {
 public:
  /// Gives the shape of a tensor that is not constant, or throws InvalidArgument.
  using ShapeOf = std::function<Integers(const std::string&)>;

  Constants(const onnx::GraphProto& graph, std::filesystem::path folder, ShapeOf shape_of);

  [[nodiscard]] bool is_stored(const std::string& name) const { return stored_.contains(name); }

  /// Throws InvalidArgument unless the tensor is stored, or follows plainly from what is.
  Weights value(const std::string& name);

  /// An attribute, or the input that later operator sets have in its place. Empty without either.
  Integers integers(const onnx::NodeProto& node, std::string_view name, int index);

 private:
  Weights compute(const onnx::NodeProto& node);
  [[nodiscard]] Weights read(const onnx::TensorProto& tensor) const;
  [[nodiscard]] std::string read_external(const onnx::TensorProto& tensor, std::size_t size) const;

  std::map<std::string, const onnx::TensorProto*> stored_;
  std::map<std::string, const onnx::NodeProto*> producers_;
  std::filesystem::path folder_;
  ShapeOf shape_of_;
  /// Ends a cycle, and bounds the work. Real encoders take under a hundred.
  int steps_left_ = 1000;
};

/// A matrix with its two axes swapped.
Weights transposed(const Weights& matrix);

}  // namespace pillarize::io
