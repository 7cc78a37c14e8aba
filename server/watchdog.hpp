#pragma once

#include <chrono>
#include <condition_variable>
#include <functional>
#include <map>
#include <mutex>
#include <thread>

#include "proto/status.hpp"

namespace pillarize::server {

/// Cancels calls whose replies go unread, so that no reader holds the server's memory for good.
class Watchdog {
 public:
  explicit Watchdog(std::chrono::seconds timeout);

  /// Calls `cancel`, on another thread, unless forget(call) comes in time. `cancel` must not wait
  /// for forget(), which waits for it.
  void watch(const void* call, std::function<void()> cancel);
  void forget(const void* call);

 private:
  struct Entry {
    wire::Clock::time_point due;
    std::function<void()> cancel;
  };

  void run(const std::stop_token& stop);

  std::chrono::seconds timeout_;
  /// Recursive, since gRPC may end a call inside its cancellation.
  std::recursive_mutex mutex_;
  std::condition_variable_any wake_;
  std::map<const void*, Entry> entries_;
  std::jthread thread_;
};

}  // namespace pillarize::server
