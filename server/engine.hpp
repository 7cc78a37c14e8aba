#pragma once

#include <atomic>
#include <condition_variable>
#include <deque>
#include <functional>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <thread>
#include <vector>

#include "pillarize/voxelizer.hpp"
#include "server/budget.hpp"
#include "server/config.hpp"
#include "server/metrics.hpp"
#include "server/worker.hpp"

namespace pillarize::server {

using wire::Clock;

/// The time at which a timeout ends. One of over a year never does.
template <typename Duration>
Clock::time_point deadline_after(Duration timeout) {
  if (timeout > std::chrono::duration_cast<Duration>(std::chrono::years(1)))
    return Clock::time_point::max();
  return Clock::now() + std::chrono::duration_cast<Clock::duration>(timeout);
}

/// What a request asks for, once it has been decoded.
struct DecodedRequest {
  ResolvedSpec spec{};
  /// Each cloud has an owner.
  std::vector<Frame> frames{};
  /// Without an allocator, the result is in the engine's host memory and counts against its limit.
  CallOptions options{};
  std::optional<Encoding> encoding{};
  /// If set, the worker calls it first, to copy the points from the message into the clouds'
  /// memory. That keeps the copy off the transport's threads, and warms the worker's cache.
  std::function<void()> load{};
  /// If set, the worker calls it next. It may read the points, and throws if they are wrong.
  std::function<void()> check{};
  /// A deadline that the message itself states.
  Clock::time_point deadline = Clock::time_point::max();
};

/// One request, as a transport hands it over.
struct Request {
  /// Names the connection. Each has only a share of the server.
  std::string client{};
  /// Runs inside submit(). Points that need memory get it from `staging`, which throws if the
  /// server has none to spare. Whatever this throws becomes the outcome's status.
  std::function<DecodedRequest(const Allocator& staging)> decode{};
  /// Called exactly once, inside submit() or later on a worker's thread. It must not throw.
  std::function<void(Outcome)> done{};
  /// Work is skipped if this has passed, or if the client has gone, by the time its turn comes.
  Clock::time_point deadline = Clock::time_point::max();
  std::function<bool()> abandoned{};
  /// Lets submit() do the work on the calling thread, which saves waking a worker. A very small
  /// request is done there in any case.
  bool may_block = false;
};

/// Admission, limits, workers and metrics, for every transport.
class Engine {
 public:
  /// Returns once every worker is warm. `on_device_lost` is called, on any thread, for each request
  /// that finds the GPU unusable for good.
  Engine(Config config, std::function<void(const std::string& why)> on_device_lost);
  /// Answers whatever is still queued with UNAVAILABLE.
  ~Engine();

  /// Never waits for room: a request that does not fit is refused at once.
  void submit(Request request);

  /// Refuses every later request with UNAVAILABLE.
  void close() { open_ = false; }
  [[nodiscard]] bool is_open() const { return open_; }

  [[nodiscard]] Load load() const;
  [[nodiscard]] const Config& config() const { return config_; }
  [[nodiscard]] const Budget& shared_memory() const { return shared_memory_; }
  Metrics& metrics() { return metrics_; }

 private:
  class Ticket;
  struct Task;

  void warm(Worker& worker);
  void admit(Task& task);
  void work();
  void run(std::unique_ptr<Task> task, Worker& worker);
  Result compute(Task& task, Worker& worker);
  void fail(Task& task);
  void finish(std::unique_ptr<Task> task);

  Config config_;
  std::function<void(const std::string&)> on_device_lost_;
  Budget requests_;
  Budget memory_;
  Budget shared_memory_;
  Pool pool_;
  std::atomic<bool> open_ = true;
  std::deque<Worker> workers_;

  mutable std::mutex mutex_;
  std::condition_variable wake_;
  std::deque<std::unique_ptr<Task>> queue_;
  /// That of the latest task to leave the queue.
  std::uint64_t round_ = 0;
  /// The last one has the warmest caches.
  std::vector<Worker*> idle_;
  std::atomic<bool> destroying_ = false;

  Metrics metrics_;
  std::vector<std::jthread> threads_;
};

}  // namespace pillarize::server
