#include "server/watchdog.hpp"

#include <algorithm>
#include <utility>

#include "server/log.hpp"

namespace pillarize::server {

Watchdog::Watchdog(std::chrono::seconds timeout)
    : timeout_(timeout), thread_([this](const std::stop_token& stop) { run(stop); }) {}

void Watchdog::watch(const void* call, std::function<void()> cancel) {
  const std::lock_guard lock(mutex_);
  entries_[call] = {wire::Clock::now() + timeout_, std::move(cancel)};
}

void Watchdog::forget(const void* call) {
  const std::lock_guard lock(mutex_);
  entries_.erase(call);
}

void Watchdog::run(const std::stop_token& stop) {
  const auto overdue = [](const auto& entry) { return entry.second.due <= wire::Clock::now(); };
  std::unique_lock lock(mutex_);
  while (!stop.stop_requested()) {
    const auto late = std::ranges::find_if(entries_, overdue);
    if (late == entries_.end()) {
      wake_.wait_for(lock, stop, std::chrono::milliseconds(500), [] { return false; });
    } else {
      log::warn("cancelling a call whose reply has gone unread for " +
                std::to_string(timeout_.count()) + " s");
      entries_.extract(late).mapped().cancel();
    }
  }
}

}  // namespace pillarize::server
