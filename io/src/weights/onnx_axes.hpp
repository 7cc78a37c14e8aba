#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

namespace pillarize::io {

/// One axis of the graph's input, such as the pillars, their points or the channels.
struct Factor {
  /// Its place in the input.
  int id;
  std::int64_t length;

  bool operator==(const Factor&) const = default;
};

/// Where the input's axes are in a later tensor. Each axis of the tensor lists those that it
/// merges, outermost first, so one of length 1 lists none. The functions do what the ONNX operators
/// of their names do, and throw InvalidArgument for arguments that split a factor or are not valid.
using Axis = std::vector<Factor>;
using Axes = std::vector<Axis>;

Axis axis_of(Factor factor);
std::vector<std::int64_t> shape_of(const Axes& axes);

Axes transpose(const Axes& axes, const std::vector<std::int64_t>& order);
Axes reshape(const Axes& axes, std::vector<std::int64_t> shape);
Axes squeeze(const Axes& axes, const std::vector<std::int64_t>& which);
Axes unsqueeze(Axes axes, const std::vector<std::int64_t>& which);

}  // namespace pillarize::io
