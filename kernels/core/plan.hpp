#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <vector>

#include "core/grid.hpp"
#include "pillarize/outline.hpp"

namespace pillarize {

/// What a row of `voxels` holds.
enum class Rows : std::uint8_t {
  slots,   ///< `max_points` slots of channels, padded
  packed,  ///< the channels of the kept points alone
  mean,    ///< the mean of each field
  none,
};

/// The shape of a result, in the terms that the back ends use.
struct Format {
  Rows rows;
  bool half;
  bool fixed_shape;
  bool point_map;
  bool capped;
  KeepPillars keep_pillars;
  KeepPoints keep_points;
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
  std::uint32_t seed;
  /// The encoder's last width, or 0.
  std::uint32_t features;
  /// One point's channels in `voxels`.
  std::uint32_t slot_bytes;
  /// One pillar's part of `voxels`, or 0 unless that is of slots or means.
  std::uint32_t row_bytes;
};

/// A spec compiled for the back ends.
struct Plan {
  ResolvedSpec spec;
  Outputs outputs;
  /// Absent where expand() only restores its features.
  std::optional<Encoder> encoder;
  Grid grid;
  Format format;
  /// The plane that each channel copies.
  std::vector<std::uint8_t> planes;
};

Grid make_grid(const ResolvedSpec& spec);

Plan make_plan(const ResolvedSpec& spec, const Outputs& outputs = {},
               const std::optional<Encoder>& encoder = {});

}  // namespace pillarize
