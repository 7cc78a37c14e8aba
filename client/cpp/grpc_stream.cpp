#include "client/cpp/grpc_stream.hpp"

#include <grpcpp/alarm.h>

#include <condition_variable>
#include <cstdint>
#include <deque>
#include <mutex>
#include <utility>

namespace pillarize::sdk {
namespace {

enum class Event : std::uintptr_t { started = 1, woken, written, read, finished };

void* tag_of(Event event) { return reinterpret_cast<void*>(event); }

}  // namespace

struct GrpcStream::Slot {
  std::optional<grpc::ByteBuffer> reply;
};

struct GrpcStream::State {
  std::size_t window = 0;
  grpc::CompletionQueue queue;
  grpc::ClientContext context;
  std::unique_ptr<grpc::GenericClientAsyncReaderWriter> call;
  grpc::ByteBuffer incoming;
  grpc::Status status;
  /// Hands a write to the thread, since starting one copies much of it into the socket.
  grpc::Alarm alarm;

  std::mutex mutex;
  std::condition_variable changed;
  std::deque<grpc::ByteBuffer> unsent;
  std::deque<std::shared_ptr<Slot>> unanswered;
  /// Starting the call, and waking the thread, count as writes.
  bool writing = true;
  /// Nothing more will be answered.
  bool ended = false;
  /// gRPC has let go of the call.
  bool closed = false;

  void write_next(std::unique_lock<std::mutex>& lock) {
    writing = !ended && !unsent.empty();
    if (!writing) return;
    const grpc::ByteBuffer request = unsent.front();
    unsent.pop_front();
    lock.unlock();
    call->Write(request, tag_of(Event::written));
  }

  void read_next(bool ok) {
    if (ok) {
      call->Read(&incoming, tag_of(Event::read));
      return;
    }
    ended = true;
    unsent.clear();
    context.TryCancel();
    call->Finish(&status, tag_of(Event::finished));
  }

  void handle(Event event, bool ok) {
    std::unique_lock lock(mutex);
    switch (event) {
      case Event::started:
        read_next(ok);
        [[fallthrough]];
      case Event::woken:
      case Event::written:
        // After a failed write no other may start. The read that fails with it ends the stream.
        if (ok) write_next(lock);
        break;
      case Event::read:
        ok = ok && !unanswered.empty();
        if (ok) {
          unanswered.front()->reply.emplace().Swap(&incoming);
          unanswered.pop_front();
        }
        read_next(ok);
        break;
      case Event::finished:
        queue.Shutdown();
    }
  }

  void run() {
    void* tag = nullptr;
    for (bool ok = false; queue.Next(&tag, &ok); changed.notify_all()) {
      handle(static_cast<Event>(reinterpret_cast<std::uintptr_t>(tag)), ok);
    }
    const std::lock_guard lock(mutex);
    closed = true;
    changed.notify_all();
  }
};

GrpcStream::GrpcStream(Channel& channel, std::size_t window) : state_(std::make_shared<State>()) {
  state_->window = window;
  state_->call =
      grpc::GenericStub(channel.current())
          .PrepareCall(&state_->context, "/pillarize.v1.Voxelizer/VoxelizeStream", &state_->queue);
  state_->call->StartCall(tag_of(Event::started));
  thread_ = std::thread([state = state_] { state->run(); });
}

GrpcStream::~GrpcStream() {
  state_->context.TryCancel();
  std::unique_lock lock(state_->mutex);
  // A write that is stuck in a frozen server's socket outlasts the cancellation.
  const bool closed = state_->changed.wait_for(lock, std::chrono::milliseconds(250),
                                               [&] { return state_->closed; });
  lock.unlock();
  closed ? thread_.join() : thread_.detach();
}

std::shared_ptr<GrpcStream::Slot> GrpcStream::send(const grpc::ByteBuffer& request,
                                                   const Deadline& deadline) {
  std::unique_lock lock(state_->mutex);
  deadline.wait(state_->changed, lock,
                [&] { return state_->ended || state_->unanswered.size() < state_->window; });
  if (state_->ended) return nullptr;
  state_->unsent.push_back(request);
  state_->unanswered.push_back(std::make_shared<Slot>());
  if (!std::exchange(state_->writing, true)) {
    state_->alarm.Set(&state_->queue, gpr_inf_past(GPR_CLOCK_MONOTONIC), tag_of(Event::woken));
  }
  return state_->unanswered.back();
}

std::optional<grpc::ByteBuffer> GrpcStream::receive(Slot& slot, const Deadline& deadline) {
  std::unique_lock lock(state_->mutex);
  deadline.wait(state_->changed, lock, [&] { return slot.reply || state_->ended; });
  return std::exchange(slot.reply, std::nullopt);
}

bool GrpcStream::ended() const {
  const std::lock_guard lock(state_->mutex);
  return state_->ended;
}

}  // namespace pillarize::sdk
