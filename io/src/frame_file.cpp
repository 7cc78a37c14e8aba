#include "pillarize/io/frame_file.hpp"

#include <algorithm>
#include <cmath>

#include "pillarize/error.hpp"
#include "pillarize/limits.hpp"
#include "pillarize/sweeps.hpp"
#include "pillarize/text.hpp"
#include "yaml.hpp"

namespace pillarize::io {
namespace {

double number(const std::string& text, const std::string& key) {
  const auto value = to_number<double>(text);
  if (!value || !std::isfinite(*value)) {
    throw InvalidArgument(key + " holds " + quote(text) + ", which is not a finite number");
  }
  return *value;
}

template <std::size_t Count>
std::array<double, Count> numbers(const YAML::Node& list, const std::string& key) {
  const auto texts = scalars(list, key);
  if (texts.size() != Count) {
    throw InvalidArgument(key + " must have " + std::to_string(Count) + " numbers");
  }
  std::array<double, Count> values{};
  std::ranges::transform(texts, values.begin(), [&](auto& text) { return number(text, key); });
  return values;
}

Transform from_parts(const YAML::Node& map, const std::string& key) {
  std::array<double, 4> rotation{1, 0, 0, 0};
  std::array<double, 3> translation{};
  for (const auto& [part, value] : entries(map)) {
    if (part == "rotation") {
      rotation = numbers<4>(value, "rotation (w, x, y, z)");
    } else if (part == "translation") {
      translation = numbers<3>(value, part);
    } else {
      throw InvalidArgument(key + " has " + quote(part) + "; its keys are rotation, translation");
    }
  }
  return make_pose(rotation, translation);
}

/// From a matrix, flat or as a list of rows, or from a quaternion and a translation.
Transform read_transform(const YAML::Node& node, const std::string& key) {
  if (node.IsMap()) return from_parts(node, key);
  std::vector<double> matrix;
  if (node.IsSequence() && node.size() <= 4) {
    for (const auto& row : node) {
      std::ranges::copy(numbers<4>(row, "each row of " + key), std::back_inserter(matrix));
    }
  } else {
    for (const std::string& text : scalars(node, key)) matrix.push_back(number(text, key));
  }
  return to_transform(matrix);
}

CloudEntry read_entry(const YAML::Node& node) {
  if (node.IsScalar()) return {.file = scalar(node, "file")};
  if (!node.IsMap()) throw InvalidArgument("it must be a file's name, or a map with 'file'");
  CloudEntry entry;
  bool stamped = false;
  for (const auto& [key, value] : entries(node)) {
    if (key == "file") {
      entry.file = scalar(value, key);
    } else if (key == "columns") {
      entry.columns = scalars(value, key);
    } else if (key == "transform") {
      entry.transform = read_transform(value, key);
    } else if (key == "time_lag") {
      entry.time_lag = number(scalar(value, key), key);
    } else if (key == "pose") {
      entry.pose = read_transform(value, key);
    } else if (key == "stamp_ns") {
      const auto stamp = to_number<std::int64_t>(scalar(value, key));
      if (!stamp) throw InvalidArgument("stamp_ns must be a whole number of nanoseconds");
      entry.stamp_ns = *stamp;
      stamped = true;
    } else {
      throw InvalidArgument(quote(key) +
                            " is not one of file, columns, transform, time_lag, pose, stamp_ns");
    }
  }
  if (entry.file.empty()) throw InvalidArgument("it has no file");
  if (stamped != entry.pose.has_value()) throw InvalidArgument("pose and stamp_ns go together");
  if (stamped && entry.time_lag != 0) throw InvalidArgument("give time_lag or stamp_ns, not both");
  return entry;
}

}  // namespace

std::vector<CloudEntry> parse_frame_file(std::string_view yaml) {
  const auto top = entries(parse_yaml(yaml));
  if (top.size() != 1 || top[0].first != "clouds" || !top[0].second.IsSequence()) {
    throw InvalidArgument("a frame file has one key, 'clouds', with a list");
  }
  const YAML::Node& list = top[0].second;
  if (list.size() == 0 || list.size() > limits::clouds_per_frame) {
    throw InvalidArgument("a frame has 1 to " + std::to_string(limits::clouds_per_frame) +
                          " clouds");
  }
  std::vector<CloudEntry> clouds;
  for (const auto& node : list) {
    try {
      clouds.push_back(read_entry(node));
    } catch (const InvalidArgument& error) {
      throw InvalidArgument("the cloud on line " + std::to_string(node.Mark().line + 1) + ": " +
                            error.what());
    }
    if (clouds.back().pose.has_value() != clouds.front().pose.has_value()) {
      throw InvalidArgument("either every cloud has a pose, or none has");
    }
  }
  return clouds;
}

Transform to_transform(std::span<const double> matrix) {
  Transform transform{};
  if (matrix.size() != 12 && matrix.size() != 16) {
    throw InvalidArgument("a transform has 12 or 16 numbers, not " + std::to_string(matrix.size()));
  }
  // A matrix that was inverted or multiplied has rounding errors in its last row too.
  const auto near = [](double a, double b) { return std::abs(a - b) < 1e-6; };
  if (matrix.size() == 16 &&
      !std::ranges::equal(matrix.last(4), std::array{0., 0., 0., 1.}, near)) {
    throw InvalidArgument("a transform's last row must be 0, 0, 0, 1; is the matrix transposed?");
  }
  if (!std::ranges::all_of(matrix, [](double value) { return std::isfinite(value); })) {
    throw InvalidArgument("a transform's numbers must be finite");
  }
  std::ranges::copy(matrix.first(transform.size()), transform.begin());
  return transform;
}

}  // namespace pillarize::io
