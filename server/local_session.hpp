#pragma once

#include <memory>
#include <string>

#include "transport/descriptor.hpp"

namespace pillarize::server {

class Engine;

/// Serves one connection of pillarize/v1/local.proto on a thread of its own. Its shared memory is
/// reclaimed as soon as the client has gone.
class LocalSession {
 public:
  /// `gpu_uuid` is that of the engine's device, or empty.
  LocalSession(Engine& engine, transport::Descriptor socket, const std::string& gpu_uuid);
  /// Ends the connection, and waits for the work that it has in the engine.
  ~LocalSession();

  [[nodiscard]] bool ended() const;

 private:
  class State;
  std::unique_ptr<State> state_;
};

}  // namespace pillarize::server
