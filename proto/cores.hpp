#pragma once

#include <cstddef>
#include <functional>
#include <future>
#include <vector>

namespace pillarize::wire {

/// The cores that this thread may run on.
int cores();

/// Threads, at most 4, that a caller can start and still leave cores for itself and gRPC.
std::size_t spare_threads();

/// Work on a range of bytes, shared out over spare threads. Dropping it waits for them.
class Spread {
 public:
  Spread(std::size_t bytes, std::size_t bytes_per_thread,
         const std::function<void(std::size_t offset, std::size_t size)>& work);

  /// Waits, and does any part that has no thread.
  void finish();

 private:
  std::vector<std::future<void>> parts_;
};

}  // namespace pillarize::wire
