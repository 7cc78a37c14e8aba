#include "server/engine.hpp"

#include <algorithm>
#include <utility>

#include "pillarize/service_error.hpp"
#include "server/checks.hpp"
#include "server/log.hpp"

namespace pillarize::server {
namespace {

/// One connection may use 1/`shares` of --max-requests and of --max-memory-bytes.
constexpr std::size_t shares = 4;
/// Until a request has run, its result counts for at most 1/`reservations` of --max-memory-bytes.
/// The bound that its points give is often ten times what it will use.
constexpr std::size_t reservations = 16;
/// What a decoded cloud's description is taken to occupy, for each of its fields.
constexpr std::size_t bytes_per_field = 128;

/// Points and result, together, of a request that takes some tens of microseconds.
constexpr std::size_t small_request_bytes = std::size_t{1} << 20U;

int worker_count(const Config& config) {
  if (config.workers > 0) return config.workers;
  // One each to upload, run and download, and one to spare.
  return config.device.is_cuda() ? 4 : config.cpu_workers;
}

Budget shared_out(std::size_t total) { return {total, std::max<std::size_t>(total / shares, 1)}; }

/// Every point, as the spec's fields in float32.
std::size_t plain_bytes(const DecodedRequest& decoded, const Capacity& needed) {
  return needed.points * decoded.spec.fields.size() * sizeof(float);
}

/// The most that the result can take of the engine's memory.
std::size_t result_bytes(const DecodedRequest& decoded, const Capacity& needed) {
  if (decoded.options.allocator) return 0;
  if (!decoded.options.compact) return needed.total_bytes;
  return needed.total_bytes - needed.canvas_bytes - needed.voxel_bytes +
         std::min(needed.voxel_bytes, plain_bytes(decoded, needed));
}

/// The CPU may convert every point to float32 fields. With many filled or narrow ones, that takes
/// far more than the request did, and this is how much more.
std::size_t conversion_bytes(const DecodedRequest& decoded, const Capacity& needed) {
  const std::size_t converted = plain_bytes(decoded, needed);
  return converted - std::min(converted, point_bytes(decoded.frames));
}

std::size_t description_bytes(const DecodedRequest& decoded) {
  std::size_t bytes = 0;
  for (const Frame& frame : decoded.frames) {
    for (const Cloud& cloud : frame.clouds) {
      bytes += sizeof(Cloud) + cloud.fields.size() * bytes_per_field;
    }
  }
  return bytes;
}

}  // namespace

/// What one request counts against --max-requests and --max-memory-bytes, until it is dropped.
class Engine::Ticket {
 public:
  Ticket(const Engine& engine, const std::string& client)
      : limits_(engine.config_.limits),
        place_(engine.requests_, client),
        memory_(engine.memory_, client) {}

  /// Counts the request, with `bytes` of memory in all. Throws if there is no room.
  void hold(std::size_t bytes) {
    check_limit(limits_, &Limits::memory_bytes, bytes, "bytes of memory");
    if (!place_.resize(1)) overloaded(&Limits::requests);
    if (!memory_.resize(bytes)) overloaded(&Limits::memory_bytes);
  }

 private:
  [[noreturn]] void overloaded(std::int64_t Limits::* limit) const {
    throw Unavailable("the server is overloaded: it is at " + setting_of(limits_, limit) +
                      ", or at this connection's share of that; try again after a pause");
  }

  Limits limits_;
  Budget::Claim place_;
  Budget::Claim memory_;
};

struct Engine::Task {
  Request request;
  DecodedRequest decoded{};
  Outputs outputs{};
  std::shared_ptr<Ticket> ticket{};
  std::size_t input_bytes = 0;
  /// The result may turn out to be past --max-output-bytes.
  bool may_be_too_large = false;
  /// The queue is in order of rounds, and each connection has one request in a round.
  std::uint64_t round = 0;
  Clock::time_point admitted{};
  Outcome outcome{};
};

Engine::Engine(Config config, std::function<void(const std::string&)> on_device_lost)
    : config_(std::move(config)),
      on_device_lost_(std::move(on_device_lost)),
      requests_(shared_out(config_.limits.requests)),
      memory_(shared_out(config_.limits.memory_bytes)),
      shared_memory_(config_.limits.shared_bytes, config_.limits.client_shared_bytes),
      pool_(config_.device.is_cuda() ? Pool::Kind::pinned : Pool::Kind::host, config_.device,
            config_.limits.memory_bytes / 8),
      metrics_([this] { return load(); }) {
  require_device(config_.device);
  config_.workers = worker_count(config_);
  for (int i = 0; i < config_.workers; ++i) {
    idle_.push_back(&workers_.emplace_back(config_.device, config_.limits));
    warm(*idle_.back());
  }
  for (int i = 0; i < config_.workers; ++i) threads_.emplace_back([this] { work(); });
}

Engine::~Engine() {
  {
    const std::lock_guard lock(mutex_);
    destroying_ = true;
  }
  wake_.notify_all();
}

/// CUDA loads each kernel when it is first launched, which takes longer than a hundred frames.
void Engine::warm(Worker& worker) {
  std::map<std::string, Spec> specs = config_.models;
  specs.try_emplace("", Spec{.preset = "kitti"});
  for (const auto& [name, spec] : specs) {
    const auto encoding = encoding_of(config_, name);
    const ResolvedSpec resolved = resolve(merge(spec, {.fixed_shape = false}));
    const std::vector<float> points(1024 * resolved.fields.size());
    const Frame frame = Cloud::packed(points, resolved.fields);
    for (const bool compact : {false, true}) {
      worker.voxelize(resolved, encoding, {&frame, 1}, {.allocator = pool_, .compact = compact});
    }
  }
}

void Engine::submit(Request request) {
  auto task = std::make_unique<Task>(Task{.request = std::move(request)});
  try {
    admit(*task);
  } catch (...) {
    fail(*task);
    finish(std::move(task));
    return;
  }

  std::unique_lock lock(mutex_);
  if (task->request.may_block && queue_.empty() && !idle_.empty()) {
    Worker& worker = *idle_.back();
    idle_.pop_back();
    lock.unlock();
    run(std::move(task), worker);
    return;
  }
  task->round = round_ + 1;
  for (const auto& earlier : queue_) {
    if (earlier->request.client == task->request.client) task->round = earlier->round + 1;
  }
  const auto place = std::ranges::lower_bound(queue_, task->round, {}, &Task::round);
  queue_.insert(place, std::move(task));
  lock.unlock();
  wake_.notify_one();
}

void Engine::admit(Task& task) {
  const auto arrived = Clock::now();
  task.ticket = std::make_shared<Ticket>(*this, task.request.client);
  task.decoded = task.request.decode([&](std::size_t bytes) {
    task.ticket->hold(task.input_bytes += bytes);
    return pool_(bytes);
  });
  task.outputs = outputs_for(task.decoded.spec, task.decoded.encoding);
  const Capacity needed =
      check_batch(config_.limits, task.decoded.spec, task.decoded.frames, task.outputs);
  const std::size_t message_bytes = task.decoded.load ? task.input_bytes : 0;
  task.input_bytes += description_bytes(task.decoded);
  if (!config_.device.is_cuda()) task.input_bytes += conversion_bytes(task.decoded, needed);
  const std::size_t reserved = std::min<std::size_t>(result_bytes(task.decoded, needed),
                                                     config_.limits.memory_bytes / reservations);
  task.ticket->hold(task.input_bytes + message_bytes + reserved);
  task.may_be_too_large = std::cmp_greater(needed.total_bytes, config_.limits.output_bytes);
  task.request.may_block |=
      point_bytes(task.decoded.frames) + needed.total_bytes <= small_request_bytes;
  // Checked after the ticket is held, so that a drain which counts no tickets has missed none.
  if (!open_) throw Unavailable("the server is stopping");
  task.admitted = Clock::now();
  task.outcome.decode = task.admitted - arrived;
}

void Engine::work() {
  while (true) {
    std::unique_lock lock(mutex_);
    wake_.wait(lock, [&] { return queue_.empty() ? destroying_.load() : !idle_.empty(); });
    if (queue_.empty()) break;
    auto task = std::move(queue_.front());
    queue_.pop_front();
    round_ = task->round;
    Worker& worker = *idle_.back();
    idle_.pop_back();
    lock.unlock();
    run(std::move(task), worker);
  }
  wake_.notify_all();
}

void Engine::run(std::unique_ptr<Task> task, Worker& worker) {
  auto started = Clock::now();
  task->outcome.queue = started - task->admitted;
  try {
    if (destroying_) throw Unavailable("the server is stopping");
    if (started >= std::min(task->request.deadline, task->decoded.deadline)) {
      throw DeadlineExceeded("the deadline passed before a worker was free");
    }
    if (task->request.abandoned && task->request.abandoned()) {
      task->outcome.status = {wire::Code::cancelled, "the client has gone"};
    } else {
      if (task->decoded.load) std::exchange(task->decoded.load, nullptr)();
      if (task->decoded.check) std::exchange(task->decoded.check, nullptr)();
      const auto loaded = Clock::now();
      task->outcome.decode += loaded - std::exchange(started, loaded);
      task->outcome.result = compute(*task, worker);
    }
  } catch (...) {
    fail(*task);
  }
  task->outcome.compute = Clock::now() - started;

  std::unique_lock lock(mutex_);
  idle_.push_back(&worker);
  const bool more = !queue_.empty();
  lock.unlock();
  if (more) wake_.notify_one();
  finish(std::move(task));
}

Result Engine::compute(Task& task, Worker& worker) {
  CallOptions options = task.decoded.options;
  std::size_t held_bytes = 0;
  options.allocator = [&](std::size_t bytes) {
    // On a GPU the size is only an estimate, which the client's share of memory bounds.
    if (!options.output || !options.output->is_cuda()) {
      check_limit(config_.limits, &Limits::output_bytes, bytes, "bytes of output");
    }
    if (task.decoded.options.allocator) return task.decoded.options.allocator(bytes);
    task.ticket->hold(task.input_bytes + (held_bytes = bytes));
    return pool_(bytes);
  };
  Result result =
      worker.voxelize(task.decoded.spec, task.decoded.encoding, task.decoded.frames, options);
  if (task.may_be_too_large)
    check_output(config_.limits, task.decoded.spec, task.outputs, result.stats);
  task.decoded.frames.clear();
  task.ticket->hold(held_bytes);

  // A pair destroys its second member first, so the memory is freed before it stops counting.
  using Held = std::pair<std::shared_ptr<Ticket>, std::shared_ptr<const void>>;
  for (const auto& entry : result_tensors) {
    Tensor& tensor = result.*entry.second;
    if (tensor.present()) tensor.owner = std::make_shared<Held>(task.ticket, tensor.owner);
  }
  return result;
}

void Engine::fail(Task& task) {
  task.outcome.status = wire::current_status();
  try {
    throw;
  } catch (const DeviceLost& error) {
    close();
    on_device_lost_(error.what());
  } catch (...) {  // NOLINT(bugprone-empty-catch): the status reports it.
  }
}

void Engine::finish(std::unique_ptr<Task> task) {
  Outcome outcome = std::move(task->outcome);
  metrics_.record(outcome);
  const auto level =
      outcome.status.code == wire::Code::internal ? log::Level::error : log::Level::debug;
  if (log::enabled(level)) {
    const std::string summary = std::to_string(outcome.result.stats.size()) + " frames in " +
                                std::to_string(outcome.compute.count() / 1000) + " us";
    log::write(level, task->request.client + ": " +
                          (outcome.status.ok() ? summary : outcome.status.message));
  }
  const auto done = std::move(task->request.done);
  task.reset();
  done(std::move(outcome));
}

Load Engine::load() const {
  Load load{.requests = requests_.used(),
            .admitted_bytes = memory_.used(),
            .pooled_bytes = pool_.bytes_held(),
            .shared_bytes = shared_memory_.used()};
  for (const Worker& worker : workers_) load.workspace_bytes += worker.workspace_bytes();
  const std::lock_guard lock(mutex_);
  load.queued = queue_.size();
  return load;
}

}  // namespace pillarize::server
