#pragma once

#include <memory>
#include <mutex>

#include "client/cpp/connections.hpp"
#include "pillarize/outline.hpp"
#include "pillarize/v1/voxelizer.pb.h"

namespace pillarize::sdk {

/// What all of a client's calls ask for.
struct Target {
  ResolvedSpec spec;
  Outputs outputs;
  /// The same, as the start of every request.
  v1::VoxelizeRequest request;
};

ServerInfo describe(Connections& connections, const Deadline& deadline);

/// A client's target, which for a model is asked of the server when it is first needed. Any thread
/// may use it.
class LazyTarget {
 public:
  /// Throws InvalidArgument for what is wrong whatever the server has.
  LazyTarget(Spec keys, const ClientOptions& options);

  const Target& get(Connections& connections, const Deadline& deadline);

 private:
  Spec keys_;
  std::mutex mutex_;
  std::unique_ptr<const Target> target_;
};

}  // namespace pillarize::sdk
