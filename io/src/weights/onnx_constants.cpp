#include "onnx_constants.hpp"

#include <algorithm>
#include <cmath>
#include <fstream>

#include "pillarize/text.hpp"

namespace pillarize::io {
namespace {

namespace fs = std::filesystem;
using onnx::NodeProto;
using onnx::TensorProto;

Element element_of(const TensorProto& tensor) {
  switch (tensor.data_type()) {
    case TensorProto::FLOAT:
      return {ScalarType::float32};
    case TensorProto::DOUBLE:
      return {ScalarType::float64};
    case TensorProto::FLOAT16:
      return {ScalarType::float16};
    case TensorProto::BFLOAT16:
      return {ScalarType::uint16, true};
    case TensorProto::INT32:
      return {ScalarType::int32};
    case TensorProto::INT64:
      return {ScalarType::int64};
    default:
      throw InvalidArgument(quote(tensor.name()) + " is quantized, or holds no plain numbers");
  }
}

std::span<const std::byte> bytes_of(const auto& items) {
  return std::as_bytes(std::span(items.data(), items.size()));
}

Weights list_of(const auto& numbers) {
  const Integers shape{std::ssize(numbers)};
  checked_size(shape);
  return {shape, {numbers.begin(), numbers.end()}};
}

Integers to_integers(const Weights& array) {
  Integers integers;
  // "To the end" is written as the largest int64, which a double rounds out of range.
  for (const double v : array.values) {
    integers.push_back(std::isnan(v) ? 0 : std::llround(std::clamp(v, -0x1p60, 0x1p60)));
  }
  return integers;
}

}  // namespace

const onnx::AttributeProto* attribute(const NodeProto& node, std::string_view name) {
  for (const auto& each : node.attribute()) {
    if (each.name() == name) return &each;
  }
  return nullptr;
}

std::int64_t integer(const NodeProto& node, std::string_view name, std::int64_t otherwise) {
  const auto* found = attribute(node, name);
  return found == nullptr ? otherwise : found->i();
}

std::string input(const NodeProto& node, int index) {
  return index >= 0 && index < node.input_size() ? node.input(index) : "";
}

std::size_t axis_index(std::int64_t axis, std::size_t rank) {
  const auto count = static_cast<std::int64_t>(rank);
  if (axis < -count || axis >= count) throw InvalidArgument("there is no axis " + to_text(axis));
  return axis < 0 ? axis + count : axis;
}

Weights transposed(const Weights& matrix) {
  if (matrix.shape.size() != 2) throw InvalidArgument("its weights are not a matrix");
  const std::size_t rows = matrix.shape[0];
  const std::size_t columns = matrix.shape[1];
  Weights result{{matrix.shape[1], matrix.shape[0]}, matrix.values};
  for (std::size_t i = 0; i < matrix.values.size(); ++i) {
    result.values[i % columns * rows + i / columns] = matrix.values[i];
  }
  return result;
}

Constants::Constants(const onnx::GraphProto& graph, fs::path folder, ShapeOf shape_of)
    : folder_(std::move(folder)), shape_of_(std::move(shape_of)) {
  for (const TensorProto& tensor : graph.initializer()) stored_[tensor.name()] = &tensor;
  for (const NodeProto& node : graph.node()) {
    if (node.output_size() > 0) producers_[node.output(0)] = &node;
  }
}

Weights Constants::value(const std::string& name) {
  if (--steps_left_ < 0) throw InvalidArgument("its constants take too many steps to work out");
  if (const auto found = stored_.find(name); found != stored_.end()) return read(*found->second);
  const auto producer = producers_.find(name);
  if (producer == producers_.end()) throw InvalidArgument(quote(name) + " is not a constant");
  return compute(*producer->second);
}

Integers Constants::integers(const NodeProto& node, std::string_view name, int index) {
  if (const auto* found = attribute(node, name)) return to_integers(list_of(found->ints()));
  return input(node, index).empty() ? Integers{} : to_integers(value(input(node, index)));
}

Weights Constants::compute(const NodeProto& node) {
  const std::string& op = node.op_type();
  if (op == "Constant" && node.attribute_size() == 1) {
    const auto& stated = node.attribute(0);
    if (stated.name() == "value") return read(stated.t());
    if (stated.name() == "value_ints") return list_of(stated.ints());
    if (stated.name() == "value_int") return {.values = {static_cast<double>(stated.i())}};
  }
  if (op == "Identity" || op == "Cast") return value(input(node, 0));
  if (op == "Transpose" && integers(node, "perm", -1) != Integers{0, 1}) {
    return transposed(value(input(node, 0)));
  }
  // The rest occur in the arithmetic of shapes, where only the list of values matters.
  if (op == "Unsqueeze" || op == "Squeeze" || op == "Reshape") {
    return list_of(value(input(node, 0)).values);
  }
  if (op == "Shape") {
    const Integers shape = shape_of_(input(node, 0));
    const auto bound = [&](std::string_view name, std::int64_t otherwise) {
      const std::int64_t axis =
          std::clamp(integer(node, name, otherwise), -std::ssize(shape), std::ssize(shape));
      return shape.begin() + (axis < 0 ? axis + std::ssize(shape) : axis);
    };
    const auto start = bound("start", 0);
    return list_of(Integers(start, std::max(start, bound("end", std::ssize(shape)))));
  }
  std::vector<double> values;
  if (op == "Gather") {
    const Weights list = value(input(node, 0));
    for (const std::int64_t index : integers(node, "indices", 1)) {
      values.push_back(list.values[axis_index(index, list.values.size())]);
    }
  } else if (op == "Concat") {
    for (const std::string& name : node.input()) {
      const Weights part = value(name);
      values.insert(values.end(), part.values.begin(), part.values.end());
      checked_size(Integers{std::ssize(values)});
    }
  } else {
    throw InvalidArgument(quote(node.output(0)) + ", which comes from a " + quote(op) +
                          " node, is not a plain constant");
  }
  return list_of(values);
}

Weights Constants::read(const TensorProto& tensor) const {
  const Integers shape(tensor.dims().begin(), tensor.dims().end());
  const Element element = element_of(tensor);
  if (tensor.data_location() == TensorProto::EXTERNAL) {
    const std::size_t size = checked_size(shape) * size_of(element.type);
    return decode(shape, element, bytes_of(read_external(tensor, size)));
  }
  if (tensor.has_raw_data()) return decode(shape, element, bytes_of(tensor.raw_data()));
  switch (element.type) {
    case ScalarType::float32:
      return decode(shape, element, bytes_of(tensor.float_data()));
    case ScalarType::float64:
      return decode(shape, element, bytes_of(tensor.double_data()));
    case ScalarType::int64:
      return decode(shape, element, bytes_of(tensor.int64_data()));
    case ScalarType::int32:
      return decode(shape, element, bytes_of(tensor.int32_data()));
    default:
      // Each value of 16 bits is in an int32.
      return decode(shape, element,
                    bytes_of(std::vector<std::uint16_t>(tensor.int32_data().begin(),
                                                        tensor.int32_data().end())));
  }
}

std::string Constants::read_external(const TensorProto& tensor, std::size_t size) const {
  std::map<std::string, std::string> place{{"offset", "0"}};
  for (const auto& entry : tensor.external_data()) place[entry.key()] = entry.value();
  const fs::path location = fs::path(place["location"]).lexically_normal();
  if (location.empty() || location.is_absolute() || *location.begin() == "..") {
    throw InvalidArgument("its external data, " + quote(place["location"]) +
                          ", is not under the model's folder");
  }
  std::ifstream file;
  if (std::error_code error; fs::is_regular_file(folder_ / location, error)) {
    file.open(folder_ / location, std::ios::binary);
  }
  std::string bytes(size, '\0');
  file.seekg(to_number<std::int64_t>(place["offset"]).value_or(-1));
  if (!file.read(bytes.data(), std::ssize(bytes))) {
    throw InvalidArgument("its external data, " + quote(place["location"]) +
                          ", is missing from beside it, or cut short");
  }
  return bytes;
}

}  // namespace pillarize::io
