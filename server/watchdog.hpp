#pragma once

#include <grpcpp/server_context.h>

#include <chrono>
#include <condition_variable>
#include <map>
#include <mutex>
#include <thread>

#include "proto/status.hpp"

namespace pillarize::server {

/// Cancels calls whose replies go unread, so that no reader holds the server's memory for good.
class Watchdog {
 public:
  explicit Watchdog(std::chrono::seconds timeout);

  /// Cancels the call, on another thread, unless forget() comes in time.
  void watch(grpc::ServerContextBase& call);
  void forget(grpc::ServerContextBase& call);

 private:
  void run(const std::stop_token& stop);

  std::chrono::seconds timeout_;
  /// Recursive, since gRPC may end a call inside its cancellation.
  std::recursive_mutex mutex_;
  std::condition_variable_any wake_;
  std::map<grpc::ServerContextBase*, wire::Clock::time_point> due_;
  std::jthread thread_;
};

}  // namespace pillarize::server
