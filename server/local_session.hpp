#pragma once

#include <future>
#include <list>
#include <stop_token>
#include <string>

#include "server/regions.hpp"
#include "transport/descriptor.hpp"

namespace pillarize::server {

/// Serves the connections of pillarize/v1/local.proto, each on a thread of its own. A connection's
/// shared memory is freed as soon as its client has gone.
class LocalSessions {
 public:
  explicit LocalSessions(Engine& engine);
  /// Ends the connections, and waits for the work that they have in the engine.
  ~LocalSessions() { stop_.request_stop(); }

  void serve(transport::Descriptor socket);

 private:
  class Session;

  Engine& engine_;
  /// Empty on the CPU.
  std::string gpu_uuid_;
  Regions::Directory directory_;
  Budget pollers_;
  std::stop_source stop_;
  std::list<std::future<void>> sessions_;
};

}  // namespace pillarize::server
