#include <algorithm>
#include <limits>
#include <optional>
#include <set>

#include "onnx_axes.hpp"
#include "onnx_constants.hpp"
#include "pillarize/limits.hpp"
#include "pillarize/text.hpp"

// Exporters name no matrix and agree on no form, so the points are followed from the graph's input,
// node by node, until their pooled values are scattered or returned.
namespace pillarize::io {
namespace {

using onnx::NodeProto;

/// Stands for a length that the graph leaves open. No stated shape is a multiple of it.
constexpr std::int64_t open_length = 1009;

/// A tensor that comes from the points.
struct Value {
  enum class Kind : std::uint8_t {
    rows,      ///< for each point
    pooled,    ///< the maximum for each pillar
    repeated,  ///< that, copied to each of the pillar's points
    joined,    ///< rows and repeated values side by side: the next layer's input
  };

  Kind kind = Kind::rows;
  Axes axes;
  /// How many nodes with weights lie before it.
  int depth = 0;
  bool rectified = false;
  bool pooled_first = false;
};
using enum Value::Kind;

void require(bool holds, std::string_view otherwise) {
  if (!holds) throw InvalidArgument(std::string(otherwise));
}

bool is_one_of(std::string_view op, std::initializer_list<std::string_view> ops) {
  return std::ranges::count(ops, op) > 0;
}

bool all_equal(const Integers& values, std::int64_t value) {
  return std::ranges::count(values, value) == std::ssize(values);
}

float real(const NodeProto& node, std::string_view name, float otherwise) {
  const auto* found = attribute(node, name);
  return found == nullptr ? otherwise : found->f();
}

class Follower {
 public:
  Follower(const onnx::GraphProto& graph, const std::filesystem::path& folder)
      : graph_(graph), constants_(graph, folder, [this](const std::string& name) {
          require(values_.contains(name), "the shape of " + quote(name) + " is not known");
          return shape_of(values_.at(name).axes);
        }) {}

  Encoder run() {
    start(find_input());
    for (const NodeProto& node : graph_.node()) {
      try {
        visit(node);
      } catch (const InvalidArgument& error) {
        const bool unnamed = node.name().empty() && node.output_size() > 0;
        throw InvalidArgument("node " + quote(unnamed ? node.output(0) : node.name()) + " (" +
                              quote(node.op_type()) + "): " + error.what());
      }
    }
    for (const auto& output : graph_.output()) {
      const auto found = values_.find(output.name());
      if (found != values_.end() && is_finished(found->second)) ends_.insert(found->second.depth);
    }
    require(ends_ == std::set{depth_}, "no output or scatter takes the result of " + to_text(rule));
    const bool stated = points_ && points_->length != open_length;
    return Encoder(std::move(layers_), stated ? points_->length : 0);
  }

 private:
  /// The widest of the inputs that reach the first maximum. A mask reaches it too.
  const onnx::ValueInfoProto& find_input() {
    const auto width = [](const onnx::ValueInfoProto* tensor) {
      double size = tensor == nullptr ? 0 : 1;
      if (tensor == nullptr) return size;
      for (const auto& dim : tensor->type().tensor_type().shape().dim()) {
        size *= static_cast<double>(dim.dim_value() > 0 ? dim.dim_value() : open_length);
      }
      return size;
    };
    const onnx::ValueInfoProto* widest = nullptr;
    for (const auto& tensor : graph_.input()) {
      if (constants_.is_stored(tensor.name())) continue;
      origins_[tensor.name()] = &tensor;
      widest = std::ranges::max(widest, &tensor, {}, width);
    }
    const onnx::ValueInfoProto* chosen = nullptr;
    for (const NodeProto& node : graph_.node()) {
      const onnx::ValueInfoProto* origin = nullptr;
      for (const std::string& name : node.input()) {
        if (origins_.contains(name)) origin = std::ranges::max(origin, origins_[name], {}, width);
      }
      if (origin == nullptr || node.op_type() == "Shape") continue;
      for (const std::string& name : node.output()) origins_[name] = origin;
      if (chosen == nullptr && node.op_type() == "ReduceMax") chosen = origin;
    }
    require(widest != nullptr, "the graph has no input");
    return chosen != nullptr ? *chosen : *widest;
  }

  void start(const onnx::ValueInfoProto& tensor) {
    const auto& dims = tensor.type().tensor_type().shape().dim();
    const std::string expected = "its input " + quote(tensor.name()) +
                                 " is not of a shape such as [pillars, points, channels]";
    require(dims.size() >= 3 && dims.size() <= 5, expected);
    Value& value = values_[tensor.name()];
    double size = 1;
    for (int id = 0; id < dims.size(); ++id) {
      const std::int64_t length = dims[id].dim_value() > 0 ? dims[id].dim_value() : open_length;
      require((size *= static_cast<double>(length)) < 0x1p52, expected);
      value.axes.push_back(axis_of({id, length}));
    }
  }

  static bool is_finished(const Value& value) { return value.kind == pooled && value.rectified; }

  void visit(const NodeProto& node) {
    const std::string& op = node.op_type();
    const auto is_followed = [&](const std::string& name) { return values_.contains(name); };
    if (op == "If") return pass_squeeze(node);
    const auto own = std::ranges::find_if(node.input(), is_followed);
    if (own == node.input().end() || is_one_of(op, {"Shape", "ArgMax"})) return;

    Value value = values_.at(*own);
    // A whole network picks each frame's pillars, and scatters them.
    if ((value.kind == pooled || value.kind == repeated) && value.rectified &&
        (op == "GatherND" || op == "Compress" ||
         to_lower(op).find("scatter") != std::string::npos)) {
      ends_.insert(value.depth);
      return;
    }
    const std::string outside = "it is no part of " + to_text(rule);
    const bool first = own == node.input().begin();
    require(is_one_of(node.domain(), {"", "ai.onnx"}) && node.output_size() > 0, outside);
    if (op == "Concat") {
      concatenate(node, value);
    } else if (op == "Mul") {
      require(
          std::ranges::count_if(node.input(), is_followed) == 1 &&
              origins_.contains(input(node, first ? 1 : 0)) &&
              (value.depth == 0 || is_finished(value)),
          "the only product in an encoder is with a mask of the padding, before its first layer");
    } else if (op == "Add") {
      add_bias(constants_.value(input(node, first ? 1 : 0)), value);
    } else {
      require(first && (rearrange(node, value) || compute(node, value)), outside);
    }
    values_[node.output(0)] = std::move(value);
  }

  /// PyTorch exports the squeeze of an axis of unknown length as an If around it.
  void pass_squeeze(const NodeProto& node) {
    const auto* branch = attribute(node, "then_branch");
    if (branch == nullptr || node.output_size() != 1) return;
    const NodeProto* only = nullptr;
    for (const NodeProto& inner : branch->g().node()) {
      if (inner.op_type() == "Constant") continue;
      if (only != nullptr || inner.op_type() != "Squeeze") return;
      only = &inner;
    }
    if (only == nullptr || !values_.contains(input(*only, 0))) return;
    Value value = values_.at(input(*only, 0));
    value.axes = squeeze(value.axes, {});
    values_[node.output(0)] = std::move(value);
  }

  /// Follows a node that changes no value, or returns false.
  bool rearrange(const NodeProto& node, Value& value) {
    const std::string& op = node.op_type();
    if (op == "Transpose") {
      value.axes = transpose(value.axes, constants_.integers(node, "perm", -1));
    } else if (op == "Reshape") {
      follow_reshape(node, value);
    } else if (op == "Gather") {
      // x[:, 0] is a way to drop an axis of length 1.
      const std::int64_t axis = integer(node, "axis", 0);
      if (!value.axes[axis_index(axis, value.axes.size())].empty()) return false;
      value.axes = squeeze(value.axes, {axis});
      return constants_.value(input(node, 1)).shape.empty();
    } else if (op == "Squeeze") {
      value.axes = squeeze(value.axes, constants_.integers(node, "axes", 1));
    } else if (op == "Unsqueeze") {
      value.axes = unsqueeze(value.axes, constants_.integers(node, "axes", 1));
    } else if (op == "Slice") {
      keep_first_channels(node, value);
    } else if (op == "Expand" || op == "Tile") {
      repeat(node, value);
    } else if (op == "Cast") {
      using Tensor = onnx::TensorProto;
      const std::int64_t to = integer(node, "to", 0);
      return to == Tensor::FLOAT || to == Tensor::DOUBLE || to == Tensor::FLOAT16 ||
             to == Tensor::BFLOAT16;
    } else {
      return op == "Identity";
    }
    return true;
  }

  /// The Concat and the matrix that follow leave the copies one possible shape, so counts that
  /// cannot be worked out need not be.
  void repeat(const NodeProto& node, Value& value) {
    require(value.kind == pooled || value.kind == repeated, "it copies the points");
    value.kind = repeated;
    Integers counts;
    try {
      if (node.op_type() == "Tile") counts = constants_.integers(node, "repeats", 1);
    } catch (const InvalidArgument&) {
      return;
    }
    for (std::size_t i = 0; i < std::min(counts.size(), value.axes.size()); ++i) {
      require(counts[i] == 1 || value.axes[i].empty(), "it copies pillars or channels");
      require(counts[i] == 1 || counts[i] == points_->length, "it is not one copy for each point");
    }
  }

  void follow_reshape(const NodeProto& node, Value& value) try {
    value.axes = reshape(value.axes, constants_.integers(node, "shape", 1));
  } catch (const InvalidArgument&) {
    // Pooled values may take any shape on their way to a scatter. Nothing else accepts these.
    if (value.kind != pooled && value.kind != repeated) throw;
    value.kind = repeated;
    value.axes.clear();
  }

  /// Follows a step of a layer, or returns false.
  bool compute(const NodeProto& node, Value& value) {
    const std::string& op = node.op_type();
    if (is_one_of(op, {"MatMul", "Gemm", "Conv"})) {
      add_layer(node, value);
    } else if (op == "BatchNormalization") {
      require(integer(node, "training_mode", 0) == 0 && node.output_size() == 1,
              "it was exported in training mode");
      channel_axis(value, 1);
      const auto list = [&](int index) { return to_floats(constants_.value(input(node, index))); };
      Layer& layer = unfinished_layer(value);
      layer = fold(layer, {list(1), list(2), list(3), list(4), real(node, "epsilon", 1e-5F)});
    } else if (op == "Relu") {
      // The maximum and a ReLU may come in either order.
      require(value.depth > 0, "it comes before the first matrix");
      value.rectified = true;
    } else if (op == "ReduceMax") {
      const Integers axes = constants_.integers(node, "axes", 1);
      require(axes.size() == 1, "it is not a maximum along one axis");
      pool(axes[0], value);
      if (integer(node, "keepdims", 1) == 0) value.axes = squeeze(value.axes, axes);
    } else if (op == "MaxPool") {
      const Integers kernel = constants_.integers(node, "kernel_shape", -1);
      const auto longest = std::ranges::max_element(kernel);
      const std::int64_t axis = 2 + (longest - kernel.begin());
      require(std::ranges::count(kernel, 1) + 1 == std::ssize(kernel) &&
                  *longest == shape_of(value.axes)[axis_index(axis, value.axes.size())] &&
                  all_equal(constants_.integers(node, "pads", -1), 0),
              "it is not the maximum along one whole axis");
      pool(axis, value);
    } else {
      return false;
    }
    return true;
  }

  /// The axis that a node takes for the channels. The first such node says which they are.
  Axis& channel_axis(Value& value, std::int64_t index) {
    Axis& axis = value.axes[axis_index(index, value.axes.size())];
    if (!channel_ && axis.size() < 2) channel_ = axis.empty() ? -1 : axis[0].id;
    const bool single = std::ranges::none_of(value.axes, [&](const Axis& each) {
      return std::ranges::count(each, channel_, &Factor::id) > 0;
    });
    require(channel_ && (single ? axis.empty() : axis.size() == 1 && axis[0].id == channel_),
            "it works along another axis than the channels");
    return axis;
  }

  void keep_first_channels(const NodeProto& node, Value& value) {
    const Integers ends = constants_.integers(node, "ends", 2);
    const Integers axes = constants_.integers(node, "axes", 3);
    require(value.depth == 0 && ends.size() == 1 && axes.size() == 1 &&
                constants_.integers(node, "starts", 1) == Integers{0} &&
                all_equal(constants_.integers(node, "steps", 4), 1),
            "the only slice in an encoder is of its input's first channels");
    Axis& axis = channel_axis(value, axes[0]);
    const std::int64_t length = shape_of({axis})[0];
    const std::int64_t kept = ends[0] < 0 ? ends[0] + length : std::min(ends[0], length);
    require(kept > 0, "it keeps no channel");
    axis = axis_of({*channel_, kept});
  }

  void add_layer(const NodeProto& node, Value& value) {
    require(value.depth == depth_ && (layers_.empty() || value.kind == joined) &&
                std::ssize(layers_) < limits::encoder_layers,
            "this matrix is one too many for " + to_text(rule));
    const bool convolution = node.op_type() == "Conv";
    require(integer(node, "group", 1) == 1 && integer(node, "transA", 0) == 0 &&
                real(node, "alpha", 1) == 1 && real(node, "beta", 1) == 1 &&
                all_equal(constants_.integers(node, "strides", -1), 1) &&
                all_equal(constants_.integers(node, "pads", -1), 0),
            "it is not a plain product with a matrix");
    Weights matrix = constants_.value(input(node, 1));
    if (!convolution && integer(node, "transB", 0) == 0) matrix = transposed(matrix);
    Axis& axis = channel_axis(value, convolution ? 1 : -1);
    const std::int64_t inputs = shape_of({axis})[0];
    require(matrix.shape.size() >= 2 && !matrix.values.empty() &&
                (matrix.shape[1] == inputs || inputs == open_length) &&
                matrix.shape[0] * matrix.shape[1] == std::ssize(matrix.values) &&
                matrix.shape[0] <= limits::encoder_width,
            "its weights, [" + join(matrix.shape) + "], do not take the " + to_text(inputs) +
                " channels of one point to at most " + to_text(limits::encoder_width));

    Layer& layer =
        layers_.emplace_back(Layer{to_floats(matrix), std::vector<float>(matrix.shape[0])});
    for (auto row = layer.weights.begin(); value.pooled_first && row != layer.weights.end();
         row += matrix.shape[1]) {
      std::rotate(row, row + matrix.shape[1] / 2, row + matrix.shape[1]);
    }
    if (!input(node, 2).empty()) layer.bias = to_floats(constants_.value(input(node, 2)));
    require(std::ssize(layer.bias) == matrix.shape[0], "its bias does not fit its weights");
    axis = axis_of({*channel_, matrix.shape[0]});
    value = {.axes = value.axes, .depth = ++depth_};
  }

  /// The last layer, for a node that changes it.
  Layer& unfinished_layer(Value& value) {
    require(!layers_.empty() && value.depth == depth_ && value.kind == rows && !value.rectified,
            "it does not lie between a matrix and its ReLU");
    value.depth = ++depth_;
    return layers_.back();
  }

  void add_bias(const Weights& bias, Value& value) {
    Layer& layer = unfinished_layer(value);
    require(bias.values.size() == layer.outputs() && !bias.shape.empty(),
            "it does not add one number to each channel");
    channel_axis(value, std::ranges::max_element(bias.shape) - bias.shape.end());
    for (std::size_t i = 0; i < layer.outputs(); ++i) {
      layer.bias[i] = static_cast<float>(layer.bias[i] + bias.values[i]);
    }
  }

  void pool(std::int64_t index, Value& value) {
    Axis& axis = value.axes[axis_index(index, value.axes.size())];
    require(value.depth > 0 && value.kind == rows && axis.size() == 1 && axis[0].id != channel_ &&
                axis[0] == points_.value_or(axis[0]),
            "it is not the maximum of a layer over each pillar's points");
    // A stated length is compared with max_points later. Open ones are told apart by their order.
    for (const Axis& other : value.axes) {
      for (const Factor& factor : other) {
        require(axis[0].length != open_length || factor.id <= axis[0].id || factor.id == channel_,
                "it is a maximum over the pillars");
      }
    }
    points_ = axis[0];
    axis.clear();
    value.kind = pooled;
  }

  void concatenate(const NodeProto& node, Value& value) {
    const std::string_view expected = "it does not join a layer's outputs with their maximum";
    require(node.input_size() == 2 && values_.contains(node.input(0)) &&
                values_.contains(node.input(1)),
            expected);
    const bool pooled_first = value.kind == repeated;
    const Value& copies = values_.at(node.input(pooled_first ? 0 : 1));
    value = values_.at(node.input(pooled_first ? 1 : 0));
    require(value.kind == rows && copies.kind == repeated && value.rectified && copies.rectified &&
                value.depth == copies.depth,
            expected);
    Axes without_points = value.axes;
    for (Axis& axis : without_points) std::erase(axis, *points_);
    require(without_points == copies.axes, expected);
    Axis& axis = channel_axis(value, integer(node, "axis", 0));
    axis = axis_of({*channel_, 2 * shape_of({axis})[0]});
    value.kind = joined;
    value.pooled_first = pooled_first;
  }

  const onnx::GraphProto& graph_;
  std::map<std::string, Value> values_;
  Constants constants_;
  /// For each tensor that depends on the values of an input, the widest such input.
  std::map<std::string, const onnx::ValueInfoProto*> origins_;
  /// The input's axes of channels and of points, once a node has shown which they are.
  std::optional<int> channel_;
  std::optional<Factor> points_;
  std::vector<Layer> layers_;
  int depth_ = 0;
  /// The depths of the values that were scattered or returned.
  std::set<int> ends_;
};

}  // namespace

Encoder from_onnx(const Bytes& file, const std::filesystem::path& path) {
  onnx::ModelProto model;
  require(file.data.size() <= std::numeric_limits<int>::max() &&
              model.ParseFromArray(file.data.data(), static_cast<int>(file.data.size())) &&
              model.has_graph(),
          "it is neither ONNX nor safetensors, or it is cut short");
  return Follower(model.graph(), path.parent_path()).run();
}

}  // namespace pillarize::io
