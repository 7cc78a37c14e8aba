#pragma once

#include <absl/synchronization/mutex.h>
#include <grpc/grpc.h>

#include <mutex>

namespace pillarize::wire {

/// Comes before either end's first use of gRPC, which is then never shut down. That would wait up
/// to 10 s for a poll, or run on a thread that can race the process's exit.
inline void start_grpc() {
  static std::once_flag started;
  std::call_once(started, [] {
    // An Abseil built without NDEBUG, as Debian's is, records the order of all gRPC's locks and
    // aborts if two have ever been taken both ways round, though nothing has deadlocked.
    absl::SetMutexDeadlockDetectionMode(absl::OnDeadlockCycle::kIgnore);
    grpc_init();
  });
}

}  // namespace pillarize::wire
