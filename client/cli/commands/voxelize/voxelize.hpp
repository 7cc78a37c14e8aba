#pragma once

#include <functional>
#include <span>
#include <string>

#include "input/settings.hpp"
#include "pillarize/result.hpp"

namespace pillarize::cli {

/// Takes host points and gives host tensors.
using Voxelize = std::function<Result(std::span<const Frame>)>;

/// Where the work is done: in this process, or on a server.
struct Engine {
  /// The device, or the server's address.
  std::string name;
  /// Makes a Voxelize for one thread.
  std::function<Voxelize()> make;
};

/// Writes an .npz for each input, under `options.output`.
Exit convert_folder(const VoxelizeOptions& options, const Settings& settings, const Engine& engine);

}  // namespace pillarize::cli
