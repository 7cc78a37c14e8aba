#pragma once

#include <algorithm>
#include <chrono>
#include <condition_variable>
#include <functional>
#include <mutex>
#include <stop_token>
#include <string>
#include <thread>

#include "pillarize/client.hpp"
#include "proto/status.hpp"
#include "transport/spread.hpp"

namespace pillarize::sdk {

using wire::Clock;

/// Waking a sleeping thread can take longer than a server takes for a frame, so a caller first
/// polls `done()` for a moment, which is longer where cores are many. False if it stayed false.
template <typename Condition>
bool spin(const Condition& done) {
  static const std::chrono::microseconds moment(transport::cores() >= 8 ? 2000 : 400);
  const auto end = Clock::now() + moment;
  for (; Clock::now() < end; std::this_thread::yield()) {
    if (done()) return true;
  }
  return false;
}

/// One call's timeout, with its stop token and its `while_waiting` callback.
class Deadline {
 public:
  /// `address` and `client` must outlive it.
  Deadline(const std::string& address, const ClientOptions& client, const RequestOptions& call = {})
      : address_(&address),
        while_waiting_(&client.while_waiting),
        timeout_(std::clamp<std::chrono::milliseconds>(call.timeout.value_or(client.timeout), {},
                                                       std::chrono::days(365))),
        stop_(call.stop) {}

  [[nodiscard]] Clock::duration left() const { return end_ - Clock::now(); }

  /// The latest time at which to call this again. Throws once the call is out of time, or has been
  /// stopped. It may run the user's code, so no lock may be held.
  [[nodiscard]] Clock::time_point next_check() const {
    if (stop_.stop_requested()) throw ServiceError("the call to " + *address_ + " was cancelled");
    const auto now = Clock::now();
    if (now >= end_) expire();
    if (!stop_.stop_possible() && !*while_waiting_) return end_;
    if (now >= next_check_) {
      if (*while_waiting_) (*while_waiting_)();
      next_check_ = Clock::now() + check_period;
    }
    return std::min(end_, next_check_);
  }

  /// Waits until `done()`, or throws as next_check() does, without the lock.
  template <typename Condition>
  void wait(std::condition_variable& changed, std::unique_lock<std::mutex>& lock,
            const Condition& done) const {
    while (!done()) {
      lock.unlock();
      const Clock::time_point end = next_check();
      lock.lock();
      changed.wait_until(lock, end, done);
    }
  }

  [[noreturn]] void expire() const {
    throw DeadlineExceeded("the server at " + *address_ + " gave no reply within the deadline of " +
                           std::to_string(timeout_.count()) + " ms");
  }

 private:
  static constexpr std::chrono::milliseconds check_period{20};

  const std::string* address_;
  const std::function<void()>* while_waiting_;
  std::chrono::milliseconds timeout_;
  std::stop_token stop_;
  Clock::time_point end_ = Clock::now() + timeout_;
  mutable Clock::time_point next_check_ = Clock::now() + check_period;
};

}  // namespace pillarize::sdk
