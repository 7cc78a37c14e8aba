#pragma once

#include <filesystem>
#include <vector>

#include "pillarize/io/frame_file.hpp"
#include "settings.hpp"

namespace pillarize::cli {

struct File {
  std::filesystem::path path;
  io::Bytes bytes;
};

/// The bytes of one frame: a point cloud, or a frame file and the clouds that it lists.
struct Input {
  /// The file that was named, then each listed cloud.
  std::vector<File> files;
  /// Empty unless the first file is a frame file.
  std::vector<io::CloudEntry> entries;
  /// Holds the files, and any copy of their points.
  Allocator allocator;
};

/// Whether the name has the suffix of a point cloud or of a frame file.
bool is_input(const std::filesystem::path& path);
bool is_frame_file(const std::filesystem::path& path);

/// Both throw InvalidArgument, naming the file and the cause.
Input read_input(const std::filesystem::path& path, const Allocator& allocator = Pool());
Frame to_frame(const Input& input, const Reading& reading);

/// Also checks that the spec can be met on it.
Frame to_frame(const Input& input, const Settings& settings);

}  // namespace pillarize::cli
