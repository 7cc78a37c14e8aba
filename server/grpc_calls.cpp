#include "server/grpc_calls.hpp"

#include <grpc/grpc_security.h>

#include <deque>
#include <mutex>
#include <optional>
#include <utility>

#include "proto/grpc_buffer.hpp"

namespace pillarize::server {
namespace {

/// Requests of one stream that may be unanswered before the server stops reading it.
constexpr std::size_t stream_window = 8;

/// The callers on a Unix socket all have one address, so each is told apart by the security
/// context that gRPC makes for its connection.
std::string connection_of(grpc::CallbackServerContext& context) {
  std::string peer = context.peer();
  if (!peer.starts_with("unix")) return peer;
  grpc_auth_context* connection = grpc_call_auth_context(context.c_call());
  peer += " " + std::to_string(reinterpret_cast<std::uintptr_t>(connection));
  grpc_auth_context_release(connection);
  return peer;
}

/// Empties `message` once it is decoded, so that only memory that the engine counts is held.
Request request_of(grpc::CallbackServerContext& context, grpc::ByteBuffer& message,
                   Exchange& exchange, std::function<void(Outcome)> done) {
  return {.client = connection_of(context),
          .decode =
              [&](const Allocator& staging) {
                const auto received = std::make_shared<wire::Received>(message);
                message.Clear();
                DecodedRequest decoded = exchange.decode(received->parts(), staging);
                if (decoded.load)
                  decoded.load = [received, load = std::move(decoded.load)] { load(); };
                return decoded;
              },
          .done = std::move(done),
          .deadline = deadline_after(context.deadline() - std::chrono::system_clock::now()),
          .abandoned = [&context] { return context.IsCancelled(); }};
}

class UnaryCall : public grpc::ServerUnaryReactor {
 public:
  UnaryCall(Watchdog& watchdog, grpc::CallbackServerContext& context, grpc::ByteBuffer& reply)
      : watchdog_(watchdog), context_(context), reply_(reply) {}

  void answer(Exchange& exchange, const Outcome& outcome) {
    wire::Status status = outcome.status;
    try {
      if (status.ok()) {
        reply_ = wire::to_buffer(exchange.encode(outcome));
        context_.AddInitialMetadata(wire::reply_started_key, "1");
        watchdog_.watch(context_);
      }
    } catch (...) {
      status = wire::current_status();
    }
    Finish(wire::to_grpc(status));
  }

 private:
  void OnDone() override {
    watchdog_.forget(context_);
    delete this;
  }

  Watchdog& watchdog_;
  grpc::CallbackServerContext& context_;
  grpc::ByteBuffer& reply_;
};

class StreamCall : public GrpcCalls::Stream {
 public:
  StreamCall(Engine& engine, Watchdog& watchdog, grpc::CallbackServerContext& context,
             std::function<std::shared_ptr<Exchange>()> make_exchange)
      : engine_(engine),
        watchdog_(watchdog),
        context_(context),
        make_exchange_(std::move(make_exchange)) {
    if (const int seconds = engine.config().max_connection_seconds; seconds > 0) {
      retirement_ = Clock::now() + std::chrono::seconds(seconds);
    }
    advance(std::unique_lock(mutex_));
  }

 private:
  /// Empty until the request has been answered.
  using Slot = std::optional<grpc::ByteBuffer>;

  void OnReadDone(bool ok) override {
    const bool stopping = !engine_.is_open() || Clock::now() > retirement_;
    if (ok) submit();
    std::unique_lock lock(mutex_);
    reading_ = false;
    if (!ok) end_with(grpc::Status::OK);
    if (stopping) end_with({grpc::StatusCode::UNAVAILABLE, "the stream is over; open another"});
    advance(std::move(lock));
  }

  void submit() {
    std::unique_lock lock(mutex_);
    Slot& slot = slots_.emplace_back();
    lock.unlock();
    const auto exchange = make_exchange_();
    engine_.submit(request_of(
        context_, incoming_, *exchange,
        [this, &slot, exchange](const Outcome& outcome) { answer(slot, *exchange, outcome); }));
  }

  void answer(Slot& slot, Exchange& exchange, const Outcome& outcome) {
    grpc::ByteBuffer reply;
    try {
      reply = wire::to_buffer(exchange.encode(outcome));
    } catch (const std::bad_alloc&) {
      context_.TryCancel();
    }
    std::unique_lock lock(mutex_);
    broken_ |= !reply.Valid();
    slot.emplace().Swap(&reply);
    advance(std::move(lock));
  }

  void OnWriteDone(bool ok) override {
    watchdog_.forget(context_);
    std::unique_lock lock(mutex_);
    writing_ = false;
    broken_ |= !ok;
    slots_.pop_front();
    advance(std::move(lock));
  }

  void OnDone() override { delete this; }

  void end_with(grpc::Status status) {
    if (!end_) end_ = std::move(status);
  }

  /// Starts whatever can start. gRPC is called without the lock, and the object lasts until then
  /// because the call is not finished while an operation is marked as started.
  void advance(std::unique_lock<std::mutex> lock) {
    const auto answered = [&] { return !writing_ && !slots_.empty() && slots_.front(); };
    if (broken_) {
      end_with(grpc::Status::CANCELLED);
      while (answered()) slots_.pop_front();
    }
    const grpc::ByteBuffer* write = answered() ? &*slots_.front() : nullptr;
    const bool read = !reading_ && !end_ && slots_.size() < stream_window;
    const bool finish = !reading_ && end_ && slots_.empty();
    writing_ |= write != nullptr;
    reading_ |= read;
    lock.unlock();

    if (write != nullptr) {
      watchdog_.watch(context_);
      StartWrite(write);
    }
    if (read) StartRead(&incoming_);
    if (finish) Finish(*end_);
  }

  Engine& engine_;
  Watchdog& watchdog_;
  grpc::CallbackServerContext& context_;
  std::function<std::shared_ptr<Exchange>()> make_exchange_;
  /// A stream would otherwise keep its aged connection, and its replica, for good.
  Clock::time_point retirement_ = Clock::time_point::max();
  grpc::ByteBuffer incoming_;

  std::mutex mutex_;
  std::deque<Slot> slots_;
  bool reading_ = false;
  bool writing_ = false;
  bool broken_ = false;
  /// Set once nothing more will be read.
  std::optional<grpc::Status> end_;
};

}  // namespace

GrpcCalls::GrpcCalls(Engine& engine)
    : engine_(engine), watchdog_(std::chrono::seconds(engine.config().limits.reply_seconds)) {}

grpc::ServerUnaryReactor* GrpcCalls::unary(grpc::CallbackServerContext* context,
                                           const grpc::ByteBuffer* request, grpc::ByteBuffer* reply,
                                           const std::shared_ptr<Exchange>& exchange) {
  auto* call = new UnaryCall(watchdog_, *context, *reply);
  // gRPC made the buffer for this call alone, and does not look at it again.
  auto& message = const_cast<grpc::ByteBuffer&>(*request);
  Request work = request_of(*context, message, *exchange, [call, exchange](const Outcome& outcome) {
    call->answer(*exchange, outcome);
  });
  const std::unique_lock spared(spare_thread_, std::try_to_lock);
  work.may_block = spared.owns_lock();
  engine_.submit(std::move(work));
  return call;
}

GrpcCalls::Stream* GrpcCalls::stream(grpc::CallbackServerContext* context,
                                     std::function<std::shared_ptr<Exchange>()> make_exchange) {
  return new StreamCall(engine_, watchdog_, *context, std::move(make_exchange));
}

}  // namespace pillarize::server
