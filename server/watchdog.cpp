#include "server/watchdog.hpp"

#include <algorithm>

#include "server/log.hpp"

namespace pillarize::server {

Watchdog::Watchdog(std::chrono::seconds timeout)
    : timeout_(timeout), thread_([this](const std::stop_token& stop) { run(stop); }) {}

void Watchdog::watch(grpc::ServerContextBase& call) {
  const std::lock_guard lock(mutex_);
  due_[&call] = wire::Clock::now() + timeout_;
}

void Watchdog::forget(grpc::ServerContextBase& call) {
  const std::lock_guard lock(mutex_);
  due_.erase(&call);
}

void Watchdog::run(const std::stop_token& stop) {
  const auto overdue = [](const auto& entry) { return entry.second <= wire::Clock::now(); };
  std::unique_lock lock(mutex_);
  while (!stop.stop_requested()) {
    const auto late = std::ranges::find_if(due_, overdue);
    if (late == due_.end()) {
      wake_.wait_for(lock, stop, std::chrono::milliseconds(500), [] { return false; });
    } else {
      log::warn("cancelling a call whose reply has gone unread for " +
                std::to_string(timeout_.count()) + " s");
      due_.extract(late).key()->TryCancel();
    }
  }
}

}  // namespace pillarize::server
