#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

#include "core/grid.hpp"
#include "pillarize/outline.hpp"

namespace pillarize {

/// What a row of `voxels` holds.
enum class Rows : std::uint8_t {
  slots,   ///< `max_points` slots of channels, padded
  points,  ///< only the kept points, as fields: the compact form
  mean,    ///< the mean of each field
  none,
};

/// The shape of a result, in the terms that the back ends use.
struct Format {
  Rows rows;
  bool half;
  bool fixed_shape;
  bool point_map;
  bool needs_mean;
  bool needs_distances;
  /// Whether the channels are anything but the fields in order.
  bool decorated;
  /// Whether the channels are the first planes in order, as in all named layouts but the legacy
  /// one.
  bool planes_in_order;
  std::uint32_t fields;
  std::uint32_t channels;
  /// Where no cap applies, one that nothing reaches.
  std::uint32_t max_points;
  std::uint32_t max_pillars;
  std::uint32_t slot_bytes;
  /// Padding included, even where the compact form leaves it out.
  std::uint32_t row_bytes;
};

/// A spec compiled for the back ends.
struct Plan {
  ResolvedSpec spec;
  Outputs outputs;
  Grid grid;
  Format format;
  /// The plane that each channel copies.
  std::vector<std::uint8_t> planes;
};

Grid make_grid(const ResolvedSpec& spec);

Plan make_plan(const ResolvedSpec& spec, const Outputs& outputs = {});

}  // namespace pillarize
