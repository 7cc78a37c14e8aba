#pragma once

#include <condition_variable>
#include <deque>
#include <functional>
#include <memory>
#include <mutex>
#include <optional>
#include <string>

#include "client/cpp/loans.hpp"
#include "client/cpp/patience.hpp"
#include "client/cpp/points.hpp"
#include "pillarize/client.hpp"
#include "proto/local_socket.hpp"
#include "proto/reply.hpp"

namespace pillarize::sdk {

/// The client's end of pillarize/v1/local.proto. It has no thread: whoever waits reads for all.
/// Whatever it cannot carry, for want of room or because the server has gone, it leaves to gRPC.
class LocalLink {
 public:
  /// Where one request's reply arrives.
  struct Slot;

  struct Answer {
    v1::VoxelizeReply header;
    wire::TensorPieces tensors;
  };

  /// Throws Unavailable if no server of this protocol is behind the gRPC socket `path`.
  LocalLink(const std::string& path, const Patience& patience);
  ~LocalLink();

  /// Throws DeviceUnavailable, saying why, unless `device` is the server's GPU.
  void require_same_gpu(Device device);

  /// Shared memory of at least that size, or null.
  Block allocate(std::size_t bytes, const Patience& patience);

  /// Moves `points` into shared memory, where they are not there yet, and sends the request once
  /// fewer than `window` are unanswered. Without a window, the caller is about to wait for the
  /// answer. It keeps `points` until then. Null for gRPC.
  std::shared_ptr<Slot> send(v1::VoxelizeRequest header, Points& points,
                             const RequestOptions& options, std::optional<std::size_t> window,
                             const Patience& patience);

  /// Nothing for gRPC.
  std::optional<Answer> receive(Slot& slot, const Patience& patience);

  [[nodiscard]] bool ended() const;

 private:
  bool post(v1::LocalRequest& request, const std::shared_ptr<Slot>& slot, std::size_t window,
            const Patience& patience);
  bool await(const Slot& slot, const Patience& patience);
  void wait(std::unique_lock<std::mutex>& lock, const Patience& patience,
            const std::function<bool()>& done);
  void read(google::protobuf::MessageLite& packet, wire::Descriptor* shared,
            const Patience& patience);
  void deliver(v1::LocalReply packet, const wire::Descriptor& shared);

  wire::LocalSocket socket_;
  std::string gpu_uuid_;
  std::shared_ptr<Loans> loans_ = std::make_shared<Loans>();

  mutable std::mutex mutex_;
  std::condition_variable changed_;
  std::deque<std::shared_ptr<Slot>> unanswered_;
  std::optional<Device> same_gpu_;
  bool reading_ = false;
  bool ended_ = false;
};

}  // namespace pillarize::sdk
