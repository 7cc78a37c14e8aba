#include "server/local_session.hpp"

#include <poll.h>
#include <sys/eventfd.h>

#include <array>
#include <atomic>
#include <deque>
#include <mutex>
#include <optional>
#include <thread>
#include <utility>

#include "pillarize/service_error.hpp"
#include "pillarize/v1/local.pb.h"
#include "server/cadence.hpp"
#include "server/log.hpp"
#include "server/messages.hpp"
#include "transport/gpu.hpp"
#include "transport/local_socket.hpp"

namespace pillarize::server {
namespace {

std::string next_client_name() {
  static std::atomic<std::uint64_t> count = 0;
  return "shared-memory client " + std::to_string(++count);
}

/// One request, from when it is read until its reply is sent.
struct Slot {
  std::uint64_t id = 0;
  Regions::Held region{};
  bool no_room = false;
  /// Guarded by the session's mutex. Once it is set, only the session's thread uses the slot.
  std::optional<Outcome> outcome{};
};

/// A reply that the socket has yet to take.
struct Outgoing {
  v1::LocalReply packet{};
  transport::Descriptor shared{};
};

}  // namespace

class LocalSessions::Session {
 public:
  Session(LocalSessions& all, transport::Descriptor socket)
      : engine_(all.engine_),
        socket_(std::move(socket)),
        regions_(engine_, all.directory_, name_),
        polling_(all.pollers_, name_) {}
  ~Session() {
    closed_ = true;
    socket_.shut_down();
    for (const Slot& slot : slots_) {
      while (!answered(slot)) consume_wake();
    }
  }

  /// It ends only by throwing.
  void run(const std::string& gpu_uuid, const std::stop_token& stop) {
    if (!wake_) throw ResourceExhausted("cannot open an eventfd: " + transport::last_error());
    const std::stop_callback on_stop(stop, [this] { socket_.shut_down(); });
    v1::Hello hello;
    hello.set_protocol(transport::local_protocol);
    hello.set_gpu_uuid(gpu_uuid);
    if (!socket_.send(hello)) throw Unavailable("the connection takes no data");
    while (true) {
      send_replies();
      if (wait()) read_request();
    }
  }

 private:
  /// True if there is a request to read.
  bool wait() {
    const int wanted =
        (slots_.size() < transport::local_window ? POLLIN : 0) | (outgoing_ ? POLLOUT : 0);
    std::array<pollfd, 2> entries{{{.fd = socket_.fd(), .events = static_cast<short>(wanted)},
                                   {.fd = wake_.get(), .events = POLLIN}}};
    const Clock::duration sleep = cadence_.time_to_sleep(Clock::now());
    const bool may_poll = polling_.resize(sleep == Clock::duration::zero() ? 1 : 0);
    const int timeout_ms =
        may_poll && sleep < std::chrono::minutes(1)
            ? static_cast<int>(std::chrono::ceil<std::chrono::milliseconds>(sleep).count())
            : -1;
    if (::poll(entries.data(), entries.size(), timeout_ms) == 0) std::this_thread::yield();
    if ((entries[0].revents & (POLLHUP | POLLERR)) != 0) throw Unavailable("the client has gone");
    if (entries[1].revents != 0) consume_wake();
    return (entries[0].revents & POLLIN) != 0;
  }

  void consume_wake() {
    eventfd_t count = 0;
    ::eventfd_read(wake_.get(), &count);
  }

  void read_request() {
    v1::LocalRequest request;
    if (!socket_.receive(request)) return;
    for (const std::uint64_t id : request.release()) regions_.release(id, true);
    for (const std::uint64_t id : request.forget()) regions_.release(id, false);
    if (request.action_case() == v1::LocalRequest::ACTION_NOT_SET) return;

    Slot& slot = slots_.emplace_back(Slot{.id = request.voxelize().id()});
    if (request.has_voxelize()) {
      cadence_.record_request(Clock::now());
      engine_.submit({.client = name_,
                      .decode = [&](const Allocator&) { return decode(request, slot); },
                      .done = [this, &slot](Outcome outcome) { answer(slot, std::move(outcome)); },
                      .abandoned = [this] { return closed_.load(); },
                      .may_block = request.alone()});
      return;
    }
    Outcome outcome;
    try {
      allocate(slot, request.allocate(), device_for(request));
    } catch (...) {
      outcome.status = wire::current_status();
    }
    answer(slot, std::move(outcome));
  }

  /// Where the request wants its result or its allocation.
  [[nodiscard]] Device device_for(const v1::LocalRequest& request) const {
    const Device own = engine_.config().device;
    if (request.on_device() && !own.is_cuda()) {
      throw DeviceUnavailable("the result cannot stay on a GPU: the server runs on the CPU");
    }
    return request.on_device() ? own : Device::cpu();
  }

  DecodedRequest decode(const v1::LocalRequest& request, Slot& slot) {
    const Device output = device_for(request);
    wire::Pieces points(request.points_size());
    std::optional<Device> input;
    for (int i = 0; i < request.points_size(); ++i) {
      const v1::Extent& extent = request.points(i);
      if (extent.size() == 0) continue;
      const auto [piece, device] = regions_.view(extent.region(), extent.offset(), extent.size());
      if (input && device != *input) throw InvalidArgument("the clouds are on different devices");
      points[i] = piece;
      input = device;
    }
    DecodedRequest decoded =
        decode_request(request.voxelize(), points, engine_.config(), input.value_or(Device::cpu()));
    decoded.options = {.output = output, .allocator = [this, &slot, output](std::size_t bytes) {
                         return allocate(slot, bytes, output);
                       }};
    return decoded;
  }

  Block allocate(Slot& slot, std::size_t bytes, Device device) {
    slot.region = {};
    try {
      slot.region = regions_.take(bytes, device);
    } catch (const Regions::NoRoom&) {
      slot.no_room = true;
      throw;
    }
    return slot.region.memory;
  }

  /// It signals under the lock, because the session may end as soon as it sees the outcome.
  void answer(Slot& slot, Outcome outcome) {
    const std::lock_guard lock(mutex_);
    slot.outcome = std::move(outcome);
    if (std::this_thread::get_id() != own_thread_) ::eventfd_write(wake_.get(), 1);
  }

  bool answered(const Slot& slot) {
    const std::lock_guard lock(mutex_);
    return slot.outcome.has_value();
  }

  void send_replies() {
    while (!slots_.empty() && answered(slots_.front())) {
      if (!outgoing_) outgoing_ = reply_to(slots_.front());
      if (!socket_.send(outgoing_->packet, outgoing_->shared.get())) return;
      outgoing_.reset();
      slots_.pop_front();
      cadence_.record_reply(Clock::now());
    }
  }

  Outgoing reply_to(const Slot& slot) {
    Outgoing reply;
    v1::LocalReply& packet = reply.packet;
    packet.mutable_reply()->set_id(slot.id);
    packet.set_no_room(slot.no_room);
    for (const auto id : regions_.take_retired(transport::max_listed_regions))
      packet.add_retired(id);

    const wire::TensorPieces tensors = describe_outcome(*slot.outcome, *packet.mutable_reply());
    if (!slot.outcome->status.ok()) return reply;
    for (const wire::Piece& tensor : tensors) {
      v1::Extent& extent = *packet.add_tensors();
      if (tensor.bytes.empty()) continue;
      extent.set_offset(tensor.bytes.data() - slot.region.memory.get());
      extent.set_size(tensor.bytes.size());
    }
    if (slot.region.id != 0) {
      Regions::Handover handover = regions_.hand_over(slot.region.id);
      packet.set_region(slot.region.id);
      packet.set_region_bytes(handover.bytes);
      reply.shared = std::move(handover.shared);
    }
    return reply;
  }

  Engine& engine_;
  std::string name_ = next_client_name();
  transport::LocalSocket socket_;
  transport::Descriptor wake_{::eventfd(0, EFD_CLOEXEC)};
  Regions regions_;
  Budget::Claim polling_;
  Cadence cadence_;
  std::mutex mutex_;
  std::thread::id own_thread_ = std::this_thread::get_id();
  std::deque<Slot> slots_;
  std::optional<Outgoing> outgoing_;
  std::atomic<bool> closed_ = false;
};

LocalSessions::LocalSessions(Engine& engine)
    : engine_(engine),
      gpu_uuid_(engine.config().device.is_cuda() ? transport::gpu::uuid(engine.config().device)
                                                 : ""),
      pollers_(
          engine.config().pollers < 0 ? engine.config().cpu_workers / 4 : engine.config().pollers,
          1) {}

void LocalSessions::serve(transport::Descriptor socket) {
  sessions_.remove_if([](const auto& session) {
    return session.wait_for(std::chrono::seconds(0)) == std::future_status::ready;
  });
  sessions_.push_back(std::async(std::launch::async, [this, own = std::move(socket)]() mutable {
    try {
      Session(*this, std::move(own)).run(gpu_uuid_, stop_.get_token());
    } catch (const std::exception& error) {
      log::write(log::Level::debug, std::string("a shared-memory session ended: ") + error.what());
    }
  }));
}

}  // namespace pillarize::server
