#pragma once

#include <filesystem>
#include <span>
#include <string>
#include <vector>

#include "pillarize/cloud.hpp"
#include "pillarize/io/file.hpp"

namespace pillarize::io {

/// How to name the columns of a .bin or .npy.
struct Columns {
  /// The user's own names, which come first, and settle any doubt about a .bin's width.
  std::vector<std::string> given{};
  /// Otherwise a .pcd.bin has nuScenes' columns, and any other file has these: the spec's fields.
  /// `time_lag` among them is an error, since files hold something else in its place.
  std::vector<std::string> assumed{};
};

/// Reads a headerless float32 .bin, or a .npy of shape [N, C] or [H, W, C]. The cloud has named
/// fields and owns its points. A scan with another number of columns is refused, even if its size
/// divides. Throws InvalidArgument, naming the file and the cause.
Cloud read_cloud(const std::filesystem::path& path, const Columns& columns);

/// The same, for a file already read. `path` only supplies the suffix, and errors do not name it.
Cloud parse_cloud(const Bytes& file, const std::filesystem::path& path, const Columns& columns);

inline constexpr std::size_t widest_detected = 8;

/// The number of columns, 3 to 8, that a real scan's values show, or 0 if they show none. A
/// `stated` number stands unless the values clearly speak against it.
std::size_t detect_width(std::span<const float> values, std::size_t stated = 0);

}  // namespace pillarize::io
