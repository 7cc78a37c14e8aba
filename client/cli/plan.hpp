#pragma once

#include <filesystem>
#include <vector>

#include "options.hpp"

namespace pillarize::cli {

/// The files named, and each folder's point clouds and frame files at any depth, sorted by name.
/// Hidden ones are passed over. Throws Error for a folder that is unreadable or has none.
Paths find_inputs(const Paths& named);

struct Job {
  std::filesystem::path input;
  std::filesystem::path output;
};

/// An .npz in `folder` for each input, at its path from the deepest folder that holds all that was
/// named. Inputs that would collide keep their suffixes: scan.bin.npz and scan.pcd.npz.
std::vector<Job> plan_outputs(const Paths& named, const std::filesystem::path& folder);

/// Makes the folder that a file is to go in. Throws Error.
void make_folder_for(const std::filesystem::path& file);

}  // namespace pillarize::cli
