#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "pillarize/device.hpp"
#include "pillarize/scalar.hpp"

namespace pillarize {

/// One value in each point. If no field of a cloud has a name, they are the spec's, in order.
struct Field {
  std::string name{};
  /// Bytes from the start of the point. It need not be aligned.
  std::uint32_t offset = 0;
  ScalarType type = ScalarType::float32;

  bool operator==(const Field&) const = default;
};

/// The top three rows of a 4 x 4 matrix, row by row: [R | t].
using Transform = std::array<double, 12>;

/// A view of points, described as ROS 2's PointCloud2 describes them. They are read in place.
struct Cloud {
  std::span<const std::byte> data{};
  /// Where `data` lives.
  Device device{};
  /// Points in a row, and rows.
  std::size_t width = 0;
  std::size_t height = 1;
  /// Bytes from point to point, and from row to row. A row step of 0 means no padding.
  std::size_t point_step = 0;
  std::size_t row_step = 0;
  std::vector<Field> fields{};
  /// From this cloud's coordinates to the grid's.
  std::optional<Transform> transform{};
  /// Seconds by which this cloud is older than its frame.
  double time_lag = 0;
  /// For voxelize_async only: how many leading points to use, read from `device`'s memory when the
  /// work runs and clamped to [0, size()].
  const std::int32_t* live_points = nullptr;
  /// Keeps `data` alive, if the cloud is to outlive whoever made it.
  std::shared_ptr<const void> owner{};

  /// Views packed rows of `columns` unnamed values.
  static Cloud packed(std::span<const float> values, std::size_t columns, Device device = {});
  /// Views packed rows with a value for each name.
  static Cloud packed(std::span<const float> values, const std::vector<std::string>& columns,
                      Device device = {});
  /// Views packed rows of any one type. Empty names make unnamed columns.
  static Cloud packed(std::span<const std::byte> bytes, ScalarType type,
                      const std::vector<std::string>& columns, Device device = {});

  /// Makes a map position the grid's 0, 0, 0, by changing `transform`. It is subtracted after the
  /// transform so far, and in double, so that large coordinates lose no precision.
  void move_origin(const std::array<double, 3>& origin);

  [[nodiscard]] std::size_t size() const { return width * height; }
};

/// The clouds that share one grid (several sensors, or past sweeps), taken in order.
struct Frame {
  std::vector<Cloud> clouds;

  Frame() = default;
  Frame(Cloud cloud) { clouds.push_back(std::move(cloud)); }  // NOLINT(*-explicit-*)
  explicit Frame(std::vector<Cloud> all) : clouds(std::move(all)) {}
};

}  // namespace pillarize
