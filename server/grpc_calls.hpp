#pragma once

#include <grpcpp/server_context.h>
#include <grpcpp/support/byte_buffer.h>
#include <grpcpp/support/server_callback.h>

#include <functional>
#include <memory>
#include <mutex>

#include "proto/pieces.hpp"
#include "server/engine.hpp"
#include "server/watchdog.hpp"

namespace pillarize::server {

/// Turns one request's bytes into a DecodedRequest, and its outcome into the reply's bytes.
class Exchange {
 public:
  virtual ~Exchange() = default;

  /// As Request::decode. `message` lasts for this call, and for the result's `load`.
  virtual DecodedRequest decode(wire::Parts message, const Allocator& staging) = 0;

  /// A unary call gets here only if it has succeeded. On a stream, failures are replies too.
  virtual wire::Pieces encode(const Outcome& outcome) = 0;
};

/// Runs raw callback methods, of any gRPC service, on the engine.
class GrpcCalls {
 public:
  using Stream = grpc::ServerBidiReactor<grpc::ByteBuffer, grpc::ByteBuffer>;

  explicit GrpcCalls(Engine& engine);

  grpc::ServerUnaryReactor* unary(grpc::CallbackServerContext* context,
                                  const grpc::ByteBuffer* request, grpc::ByteBuffer* reply,
                                  const std::shared_ptr<Exchange>& exchange);

  /// Answers in order, with a new exchange for each request.
  Stream* stream(grpc::CallbackServerContext* context,
                 std::function<std::shared_ptr<Exchange>()> make_exchange);

  [[nodiscard]] Engine& engine() const { return engine_; }

 private:
  Engine& engine_;
  Watchdog watchdog_;
  /// Held by the one gRPC thread that may run a request itself. gRPC always has another.
  std::mutex spare_thread_;
};

}  // namespace pillarize::server
