#pragma once

#include <atomic>
#include <string>
#include <utility>

namespace pillarize {

/// How many forks lie between this process and the one that loaded the library.
int fork_depth();

/// Guards state that does not survive a fork, such as gRPC's threads or a CUDA context.
class ForkGuard {
 public:
  explicit ForkGuard(std::string message) : message_(std::move(message)) {}

  /// Whether the state was started in a process that this one was forked from.
  [[nodiscard]] bool inherited() const;
  /// Throws UsedAfterFork, with the message, if it is inherited.
  void check() const;
  /// Call before each use of the state. It checks, and then marks the state as started.
  void enter();

 private:
  std::string message_;
  std::atomic<int> started_at_ = -1;
};

}  // namespace pillarize
