#pragma once

#include <algorithm>
#include <chrono>
#include <stop_token>
#include <string>
#include <utility>

#include "pillarize/service_error.hpp"
#include "proto/status.hpp"

namespace pillarize::sdk {

using wire::Clock;

/// How long one call may go on.
class Patience {
 public:
  /// `address` must outlive it.
  Patience(const std::string& address, std::chrono::milliseconds timeout, std::stop_token stop = {})
      : address_(&address),
        timeout_(std::clamp<std::chrono::milliseconds>(timeout, {}, std::chrono::days(365))),
        stop_(std::move(stop)) {}

  [[nodiscard]] Clock::duration left() const { return deadline_ - Clock::now(); }

  /// When a wait must end and ask again. Throws once the call is out of time, or has been stopped.
  [[nodiscard]] Clock::time_point until() const {
    if (stop_.stop_requested()) throw ServiceError("the call to " + *address_ + " was cancelled");
    const auto now = Clock::now();
    if (now >= deadline_) expire();
    if (!stop_.stop_possible()) return deadline_;
    return std::min(deadline_, now + std::chrono::milliseconds(20));
  }

  [[noreturn]] void expire() const {
    throw DeadlineExceeded("the server at " + *address_ + " gave no reply within the deadline of " +
                           std::to_string(timeout_.count()) + " ms");
  }

 private:
  const std::string* address_;
  std::chrono::milliseconds timeout_;
  std::stop_token stop_;
  Clock::time_point deadline_ = Clock::now() + timeout_;
};

}  // namespace pillarize::sdk
