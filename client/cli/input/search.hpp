#pragma once

#include <filesystem>

#include "options.hpp"

namespace pillarize::cli {

struct Search {
  Paths inputs;
  /// False if a subfolder could not be listed, which has been reported.
  bool complete = true;
};

/// The files named, and each folder's point clouds and frame files at any depth, sorted by name.
/// A folder's hidden files, and its clouds that a frame file lists, are passed over, and a note
/// counts its other files. Throws Error for a named folder that has no input.
Search find_inputs(const Paths& named);

/// The files under `folder` that are not hidden, sorted. Links are followed, as data sets are often
/// put together from them. Each folder that cannot be listed is reported, and clears `complete`.
Paths files_under(const std::filesystem::path& folder, bool& complete);

bool is_folder(const std::filesystem::path& path);

}  // namespace pillarize::cli
