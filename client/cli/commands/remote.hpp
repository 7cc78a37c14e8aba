#pragma once

#include "commands/voxelize/voxelize.hpp"
#include "options.hpp"

namespace pillarize::cli {

/// The module that talks to a server.
struct Remote {
  static constexpr const char* name = "remote";

  /// The settings of the server's model, with the user's own keys over its spec.
  Settings (*settle_model)(const VoxelizeOptions& options);
  Engine (*connect)(const ServerOptions& options, const Settings& settings);
  /// Says what the server is, if it is ready for work, and otherwise throws.
  std::string (*health)(const ServerOptions& options);
};

}  // namespace pillarize::cli
