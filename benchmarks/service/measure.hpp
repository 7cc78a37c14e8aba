#pragma once

#include <algorithm>
#include <chrono>
#include <thread>
#include <utility>
#include <vector>

namespace pillarize::bench {

using Clock = std::chrono::steady_clock;

struct Latency {
  double p50_ms = 0;
  double p99_ms = 0;
};

inline double to_ms(Clock::duration time) {
  return std::chrono::duration<double, std::milli>(time).count();
}

inline Latency percentiles(std::vector<double> times_ms) {
  std::ranges::sort(times_ms);
  return {times_ms[times_ms.size() / 2], times_ms[times_ms.size() * 99 / 100]};
}

/// Times `call(i)`, and passes what it returns to `check(i, ...)` outside the time. After a warm-up
/// it makes 1,000 calls, or as many as fit in a second but at least 15, with `pause` between them.
template <typename Call, typename Check>
Latency measure(std::chrono::milliseconds pause, Call call, Check check) {
  using namespace std::chrono_literals;
  for (auto [i, end] = std::pair(0U, Clock::now() + 100ms); i < 6 || Clock::now() < end; ++i) {
    std::this_thread::sleep_for(i < 4 ? 0ms : pause);
    call(i);
  }
  std::vector<double> times_ms;
  const auto end = Clock::now() + 1s;
  for (unsigned i = 0; i < 15 || (i < 1000 && Clock::now() < end); ++i) {
    std::this_thread::sleep_for(pause);
    const auto start = Clock::now();
    const auto result = call(i);
    times_ms.push_back(to_ms(Clock::now() - start));
    check(i, result);
  }
  return percentiles(std::move(times_ms));
}

}  // namespace pillarize::bench
