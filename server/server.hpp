#pragma once

#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "server/config.hpp"

namespace pillarize::server {

class Engine;

/// The engine behind its sockets, with gRPC's health and reflection services.
class Server {
 public:
  /// Warms the engine and only then listens, so whatever can connect is served. Throws
  /// InvalidArgument for a config that is wrong or unsafe, and Error for any other failure.
  ///
  /// If the GPU is lost, health fails from then on and `on_device_lost` is called, on any thread.
  explicit Server(const Config& config, std::function<void()> on_device_lost = {});

  /// Fails health, refuses new work and waits, up to the drain timeout, until every reply is taken.
  ~Server();

  /// For each of Config::listen, what a client connects to.
  [[nodiscard]] const std::vector<std::string>& addresses() const;
  /// Empty unless metrics are served.
  [[nodiscard]] const std::string& metrics_address() const;
  [[nodiscard]] Engine& engine() const;

 private:
  class State;
  std::unique_ptr<State> state_;
};

}  // namespace pillarize::server
