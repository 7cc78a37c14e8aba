#include "transport/spread.hpp"

#include <sched.h>
#ifdef __SSE2__
#include <emmintrin.h>
#endif

#include <algorithm>
#include <atomic>
#include <chrono>
#include <condition_variable>
#include <cstring>
#include <deque>
#include <exception>
#include <memory>
#include <mutex>
#include <system_error>
#include <thread>

namespace pillarize::transport {
namespace {

/// A smaller copy is finished before another thread has woken.
constexpr std::size_t min_parallel_bytes = std::size_t{512} << 10U;
constexpr std::size_t min_part_bytes = std::size_t{64} << 10U;
constexpr std::size_t max_parts = 256;
/// A thread polls this long for more work, so that the copies of pipelined calls wake nobody.
constexpr std::chrono::microseconds linger{200};

/// One call of spread(). A thread that wakes late finds no part left, so never touches `work`.
struct Parts {
  std::size_t bytes;
  const std::function<void(std::size_t, std::size_t)>& work;
  std::atomic<std::size_t> taken = 0;
  std::atomic<std::size_t> done = 0;
  std::atomic_flag failed{};
  std::exception_ptr failure{};

  void run_parts() {
    const std::size_t step = min_part_bytes * (bytes / min_part_bytes / max_parts + 1);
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

/// Threads that sleep soon after their work. They leave half the cores to callers and to gRPC.
class CopyThreads {
 public:
  CopyThreads() {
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
    ++offer_count_;
    wake_.notify_all();
  }

 private:
  [[noreturn]] void run() {
    while (true) {
      std::unique_lock lock(mutex_);
      if (offers_.empty()) {
        const unsigned seen = offer_count_;
        lock.unlock();
        const auto end = std::chrono::steady_clock::now() + linger;
        while (offer_count_ == seen && std::chrono::steady_clock::now() < end)
          std::this_thread::yield();
        lock.lock();
      }
      wake_.wait(lock, [&] { return !offers_.empty(); });
      const std::shared_ptr<Parts> parts = std::move(offers_.front());
      offers_.pop_front();
      lock.unlock();
      parts->run_parts();
    }
  }

  int threads_ = 0;
  std::atomic<unsigned> offer_count_ = 0;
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
  if (bytes < min_parallel_bytes) return work(0, bytes);
  static CopyThreads& threads = *new CopyThreads;
  const auto parts = std::make_shared<Parts>(bytes, work);
  threads.offer(parts);
  parts->run_parts();
  while (parts->done < bytes) std::this_thread::yield();
  if (parts->failure) std::rethrow_exception(parts->failure);
}

void copy_uncached(std::byte* to, const std::byte* from, std::size_t size) {
  std::size_t done = 0;
#ifdef __SSE2__
  for (; done + sizeof(__m128i) <= size; done += sizeof(__m128i)) {
    _mm_stream_si128(reinterpret_cast<__m128i*>(to + done),
                     _mm_loadu_si128(reinterpret_cast<const __m128i*>(from + done)));
  }
  _mm_sfence();
#endif
  std::memcpy(to + done, from + done, size - done);
}

}  // namespace pillarize::transport
