#pragma once

#include "pillarize/io/cloud_file.hpp"

namespace pillarize::io {

/// A file that is not empty, and how to read it.
struct CloudFile {
  const Bytes& bytes;
  const std::vector<std::string>& given;
  /// Its `fields` are the columns to expect, and are empty if nothing is known.
  const ResolvedSpec& spec;
  const Warn& warn;
  const Allocator& allocator;
};

inline const std::vector<std::string> nuscenes_columns{"x", "y", "z", "intensity", "ring"};

/// Whether a .pcd.bin has nuScenes' columns, as its suffix says, and not others that a config
/// states. Throws InvalidArgument if it could have either, and they give different points.
bool is_nuscenes(const Bytes& file, const Columns& columns);

/// Each gives the file's own names for its fields, or empty ones. They throw InvalidArgument.
Cloud read_bin(const CloudFile& file);
Cloud read_array(const CloudFile& file);
Cloud read_pcd(const CloudFile& file);
Cloud read_ply(const CloudFile& file);
Cloud read_table(const CloudFile& file);

/// Gives the fields the user's names, or the spec's if they have none. A second call changes
/// nothing.
void name_columns(std::vector<Field>& fields, const CloudFile& file, std::size_t rows);

}  // namespace pillarize::io
