#pragma once

#include <algorithm>
#include <chrono>

#include "proto/status.hpp"

namespace pillarize::server {

/// Predicts when a connection will next need its thread. A core that has been idle for a
/// millisecond can take longer to wake than a frame takes, so the thread polls at those times: just
/// after a request or reply, and around the next beat of a client that has a steady rate.
class Cadence {
 public:
  using Clock = wire::Clock;

  void record_request(Clock::time_point now) {
    period_ = now - last_request_;
    last_request_ = last_event_ = now;
  }
  void record_reply(Clock::time_point now) { last_event_ = now; }

  /// Zero while the thread should poll, and Clock::duration::max() if nothing is expected.
  [[nodiscard]] Clock::duration time_to_sleep(Clock::time_point now) const {
    if (now < last_event_ + linger) return {};
    const auto margin = std::clamp<Clock::duration>(period_ / 16, linger, max_margin);
    const auto due = last_request_ + period_;
    if (now > due + margin) return Clock::duration::max();
    return std::max(due - margin - now, Clock::duration::zero());
  }

 private:
  static constexpr std::chrono::milliseconds linger{1};
  static constexpr std::chrono::milliseconds max_margin{10};

  Clock::time_point last_request_{};
  Clock::time_point last_event_{};
  Clock::duration period_{};
};

}  // namespace pillarize::server
