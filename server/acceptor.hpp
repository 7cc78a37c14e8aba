#pragma once

#include <sys/types.h>

#include <functional>
#include <map>
#include <thread>
#include <vector>

#include "server/engine.hpp"
#include "server/listener.hpp"

namespace pillarize::server {

/// Accepts connections, up to their limit, on a thread of its own. Dropping it closes the
/// listeners.
class Acceptor {
 public:
  /// Takes a non-blocking socket, and closes it when the connection ends. What it throws is logged.
  using Handler = std::function<void(const Listener& listener, transport::Descriptor connection)>;

  Acceptor(Engine& engine, std::vector<Listener> listeners, Handler handler);
  ~Acceptor();

 private:
  void run();
  void accept(const Listener& listener);
  bool has_room();

  Engine& engine_;
  std::vector<Listener> listeners_;
  Handler handler_;
  /// Each connection's inode, by descriptor. gRPC does not report closing one, so this is checked.
  std::map<int, ino_t> connections_;
  Clock::time_point next_warning_{};
  transport::Descriptor stop_;
  std::jthread thread_;
};

}  // namespace pillarize::server
