#pragma once

#include <grpcpp/support/byte_buffer.h>

#include <memory>
#include <vector>

#include "pillarize/error.hpp"
#include "proto/pieces.hpp"
#include "proto/status.hpp"

namespace pillarize::wire {

/// Initial metadata of every unary reply that succeeds. gRPC retries no call that has got this far,
/// so a client that sees it and then loses its server has to try again by itself.
inline constexpr const char* reply_started_key = "pillarize-reply";

inline grpc::Status to_grpc(const Status& status) {
  return {static_cast<grpc::StatusCode>(status.code), status.message};
}

/// Lends the pieces to gRPC, which drops each owner, on any thread, once its bytes are sent.
inline grpc::ByteBuffer to_buffer(const Pieces& pieces) {
  using Owner = std::shared_ptr<const void>;
  std::vector<grpc::Slice> slices;
  slices.reserve(pieces.size());
  for (const auto& [bytes, owner] : pieces) {
    slices.emplace_back(
        const_cast<std::byte*>(bytes.data()), bytes.size(),
        [](void* held) { delete static_cast<Owner*>(held); }, new Owner(owner));
  }
  return {slices.data(), slices.size()};
}

/// The parts of a received message, where gRPC put them.
class Received {
 public:
  explicit Received(const grpc::ByteBuffer& buffer) {
    if (!buffer.Dump(&slices_).ok()) throw InvalidArgument("the call has no message");
    parts_.reserve(slices_.size());
    for (const grpc::Slice& slice : slices_) {
      parts_.push_back(std::as_bytes(std::span(slice.begin(), slice.size())));
    }
  }
  Received(const Received&) = delete;
  Received& operator=(const Received&) = delete;

  [[nodiscard]] Parts parts() const { return parts_; }

 private:
  std::vector<grpc::Slice> slices_;
  std::vector<Bytes> parts_;
};

}  // namespace pillarize::wire
