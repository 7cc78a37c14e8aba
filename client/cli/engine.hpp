#pragma once

#include <functional>
#include <span>
#include <string>

#include "options.hpp"
#include "pillarize/client.hpp"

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

Engine choose_engine(const VoxelizeOptions& options, const ResolvedSpec& spec);

ClientOptions client_options(const ServerOptions& options);

}  // namespace pillarize::cli
