#pragma once

#include <memory>
#include <optional>
#include <thread>

#include "client/cpp/channel.hpp"

namespace pillarize::sdk {

/// One VoxelizeStream call, whose bytes move on a thread of its own. Any thread may use it.
class GrpcStream {
 public:
  /// Where one request's reply arrives.
  struct Slot;

  GrpcStream(Channel& channel, std::size_t window);
  ~GrpcStream();

  /// Waits while `window` requests are unanswered. Null if the stream has ended.
  std::shared_ptr<Slot> send(const grpc::ByteBuffer& request, const Deadline& deadline);

  /// Returns nullopt if the stream ended first.
  std::optional<grpc::ByteBuffer> receive(Slot& slot, const Deadline& deadline);

  [[nodiscard]] bool ended() const;

 private:
  struct State;
  std::shared_ptr<State> state_;
  std::thread thread_;
};

}  // namespace pillarize::sdk
