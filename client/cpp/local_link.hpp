#pragma once

#include <condition_variable>
#include <deque>
#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <string>

#include "client/cpp/deadline.hpp"
#include "client/cpp/mapped_regions.hpp"
#include "client/cpp/points.hpp"
#include "pillarize/client.hpp"
#include "proto/reply.hpp"
#include "transport/local_socket.hpp"

namespace pillarize::sdk {

/// The client's end of pillarize/v1/local.proto. It has no thread of its own: one of the waiting
/// callers reads the socket and delivers everyone's replies.
class LocalLink {
 public:
  /// Where one request's reply arrives.
  struct Slot;

  struct Answer {
    v1::VoxelizeReply header;
    wire::TensorPieces tensors;
  };

  /// Throws Unavailable if no server of this protocol is behind the gRPC socket `path`.
  LocalLink(const std::string& path, const Deadline& deadline);
  ~LocalLink();

  /// Throws DeviceUnavailable, saying why, unless `device` is the server's GPU.
  void require_same_gpu(Device device);

  /// Shared memory of at least that size, or null.
  Block allocate(std::size_t bytes, Device device, const Deadline& deadline);

  /// Moves `points` into shared memory, where they are not there yet, and sends the request once
  /// fewer than `window` are unanswered. `points` must last until the answer. Returns null if the
  /// call must go over gRPC: there is no room, or no server.
  std::shared_ptr<Slot> send(v1::VoxelizeRequest header, Points& points,
                             const RequestOptions& options, std::size_t window,
                             const Deadline& deadline);

  /// Returns nullopt if the caller must send the request again over gRPC.
  std::optional<Answer> receive(Slot& slot, const Deadline& deadline);

  [[nodiscard]] bool ended() const;

 private:
  std::string uuid_of(Device device);
  bool post(v1::LocalRequest& request, const std::shared_ptr<Slot>& slot, std::size_t window,
            const Deadline& deadline);
  bool await(const Slot& slot, const Deadline& deadline);
  void wait(std::unique_lock<std::mutex>& lock, const Deadline& deadline,
            const std::function<bool()>& done);
  void read(google::protobuf::MessageLite& packet, transport::Descriptor* shared,
            const Deadline& deadline);
  void deliver(v1::LocalReply packet, const transport::Descriptor& shared);

  std::shared_ptr<transport::LocalSocket> socket_;
  std::string gpu_uuid_;
  std::shared_ptr<MappedRegions> regions_ = std::make_shared<MappedRegions>(socket_);

  mutable std::mutex mutex_;
  std::condition_variable changed_;
  std::deque<std::shared_ptr<Slot>> unanswered_;
  /// Of the GPUs that have been asked about, by their numbers here.
  std::map<int, std::string> uuids_;
  /// Calls in a row that were sent while no other was unanswered.
  std::size_t lone_calls_ = 0;
  bool reading_ = false;
  bool ended_ = false;
};

}  // namespace pillarize::sdk
