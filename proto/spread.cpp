#include "proto/spread.hpp"

#include <sched.h>

#include <algorithm>
#include <atomic>
#include <condition_variable>
#include <deque>
#include <exception>
#include <memory>
#include <mutex>
#include <system_error>
#include <thread>

namespace pillarize::wire {
namespace {

/// Less than this is done by the time that a thread has woken.
constexpr std::size_t least_shared_bytes = std::size_t{512} << 10U;
constexpr std::size_t least_part_bytes = std::size_t{64} << 10U;
constexpr std::size_t most_parts = 256;

/// `work` lasts only until every byte is done, after which no part can be taken.
struct Parts {
  std::size_t bytes;
  const std::function<void(std::size_t, std::size_t)>& work;
  std::atomic<std::size_t> taken = 0;
  std::atomic<std::size_t> done = 0;
  std::atomic_flag failed{};
  std::exception_ptr failure{};

  void work_off() {
    const std::size_t step = least_part_bytes * (bytes / least_part_bytes / most_parts + 1);
    for (std::size_t offset = 0; (offset = taken.fetch_add(step)) < bytes;) {
      const std::size_t size = std::min(step, bytes - offset);
      try {
        work(offset, size);
      } catch (...) {
        if (!failed.test_and_set()) failure = std::current_exception();
      }
      done += size;
    }
  }
};

/// Threads that sleep when there is no work. They leave half the cores to callers and to gRPC.
class Helpers {
 public:
  Helpers() {
    try {
      for (const int wanted = std::min(cores() / 2 - 1, 4); threads_ < wanted; ++threads_) {
        std::thread([this] { run(); }).detach();
      }
    } catch (const std::system_error&) {  // NOLINT(bugprone-empty-catch): callers do the rest.
    }
  }

  void offer(const std::shared_ptr<Parts>& parts) {
    {
      const std::lock_guard lock(mutex_);
      offers_.insert(offers_.end(), threads_, parts);
    }
    wake_.notify_all();
  }

 private:
  [[noreturn]] void run() {
    while (true) {
      std::unique_lock lock(mutex_);
      wake_.wait(lock, [&] { return !offers_.empty(); });
      const std::shared_ptr<Parts> parts = std::move(offers_.front());
      offers_.pop_front();
      lock.unlock();
      parts->work_off();
    }
  }

  int threads_ = 0;
  std::mutex mutex_;
  std::condition_variable wake_;
  std::deque<std::shared_ptr<Parts>> offers_;
};

}  // namespace

int cores() {
  cpu_set_t set;
  return sched_getaffinity(0, sizeof(set), &set) == 0 ? CPU_COUNT(&set) : CPU_SETSIZE;
}

void spread(std::size_t bytes, const std::function<void(std::size_t, std::size_t)>& work) {
  if (bytes < least_shared_bytes) return work(0, bytes);
  static Helpers& helpers = *new Helpers;
  const auto parts = std::make_shared<Parts>(bytes, work);
  helpers.offer(parts);
  parts->work_off();
  while (parts->done < bytes) std::this_thread::yield();
  if (parts->failure) std::rethrow_exception(parts->failure);
}

}  // namespace pillarize::wire
