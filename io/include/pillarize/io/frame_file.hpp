#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "pillarize/cloud.hpp"

namespace pillarize::io {

/// One entry of a frame file, which lists the clouds that share a grid. See docs/files.md.
struct CloudEntry {
  /// As written: relative to the frame file, unless absolute.
  std::filesystem::path file;
  std::vector<std::string> columns{};
  std::optional<Transform> transform{};
  double time_lag = 0;
  /// Set on every entry, which makes them sweeps for pillarize::Sweeps, or on none.
  std::optional<Transform> pose{};
  std::int64_t stamp_ns = 0;
};

/// Throws InvalidArgument, naming the entry and the key.
std::vector<CloudEntry> parse_frame_file(std::string_view yaml);

/// The transform of a 3 x 4 or 4 x 4 matrix, given row by row. Throws InvalidArgument.
Transform to_transform(std::span<const double> matrix);

}  // namespace pillarize::io
