#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <span>

#include "client/cpp/connections.hpp"
#include "client/cpp/points.hpp"
#include "client/cpp/target.hpp"
#include "proto/reply.hpp"

namespace pillarize::sdk {

/// One request. It goes through shared memory if it can, or else on the stream if it is streamed.
/// Otherwise, or if that fails, it is sent as a unary call, which gRPC balances and retries.
class Call {
 public:
  enum class Mode : std::uint8_t { blocking, streamed };

  /// Checks the frames and takes their points. The first two arguments must outlive the call.
  Call(Connections& connections, LazyTarget& target, std::span<const Frame> frames,
       const RequestOptions& options, Mode mode);

  Reply finish();

 private:
  using Answer = LocalLink::Answer;

  [[nodiscard]] v1::VoxelizeRequest header() const;
  [[nodiscard]] grpc::ByteBuffer message() const;
  Answer parse(const grpc::ByteBuffer& message);
  Reply reply_of(const Answer& answer, bool is_local);

  Connections& connections_;
  RequestOptions options_;
  Deadline deadline_;
  const Target& target_;
  wire::Expected expected_;
  Points points_;

  std::shared_ptr<LocalLink> link_;
  std::shared_ptr<LocalLink::Slot> link_slot_;
  std::shared_ptr<GrpcStream> stream_;
  std::shared_ptr<GrpcStream::Slot> stream_slot_;
};

}  // namespace pillarize::sdk
