#pragma once

#include <filesystem>
#include <vector>

#include "options.hpp"

namespace pillarize::cli {

struct Conversion {
  std::filesystem::path input;
  std::filesystem::path output;
};

/// An .npz in `folder` for each input, at its path from the deepest folder that holds all that was
/// named. Inputs that would collide keep their suffixes: scan.bin.npz and scan.pcd.npz.
std::vector<Conversion> plan_outputs(const Paths& named, Paths inputs,
                                     const std::filesystem::path& folder);

}  // namespace pillarize::cli
