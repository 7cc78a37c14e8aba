#include "proto/cores.hpp"

#include <sched.h>

#include <algorithm>

namespace pillarize::wire {

int cores() {
  cpu_set_t set;
  return sched_getaffinity(0, sizeof(set), &set) == 0 ? CPU_COUNT(&set) : CPU_SETSIZE;
}

std::size_t spare_threads() { return std::clamp(cores() / 2 - 1, 0, 4); }

Spread::Spread(std::size_t bytes, std::size_t bytes_per_thread,
               const std::function<void(std::size_t, std::size_t)>& work) {
  const std::size_t threads = std::min(bytes / bytes_per_thread + 1, spare_threads());
  // With both policies, a part is deferred if its thread cannot be started.
  const auto policy =
      threads > 0 ? std::launch::async | std::launch::deferred : std::launch::deferred;
  const std::size_t part = bytes / std::max<std::size_t>(threads, 1) + 1;
  for (std::size_t done = 0; done < bytes; done += part) {
    parts_.push_back(std::async(policy, work, done, std::min(part, bytes - done)));
  }
}

void Spread::finish() {
  for (const std::future<void>& part : parts_) part.wait();
}

}  // namespace pillarize::wire
