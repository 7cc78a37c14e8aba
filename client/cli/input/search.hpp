#pragma once

#include <filesystem>

#include "options.hpp"

namespace pillarize::cli {

/// The files named, and each folder's point clouds and frame files at any depth, sorted by name.
/// A folder's hidden files, and its clouds that a frame file lists, are passed over. Throws Error
/// for a folder that is unreadable or has no input.
Paths find_inputs(const Paths& named);

bool is_folder(const std::filesystem::path& path);

}  // namespace pillarize::cli
