#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "pillarize/io/cloud_file.hpp"

// One file of points, in any of the four formats.
namespace pillarize::cli {

struct File {
  std::filesystem::path path;
  io::Bytes bytes;
};

/// Whether the name has the suffix of a point cloud.
bool is_cloud(const std::filesystem::path& path);

/// Both throw InvalidArgument, naming the file and the cause.
File read_cloud_file(const std::filesystem::path& path, const Allocator& allocator);
/// `wanted` is the spec's fields, whose spelling the file's own then take.
Cloud parse_cloud_file(const File& file, io::Columns columns,
                       const std::vector<std::string>& wanted, const Allocator& allocator);

}  // namespace pillarize::cli
