#include "client/cpp/channel.hpp"

#include <google/protobuf/wrappers.pb.h>
#include <grpc/grpc.h>
#include <grpcpp/create_channel.h>
#include <grpcpp/security/credentials.h>

#include <climits>
#include <memory>
#include <mutex>
#include <thread>
#include <tuple>
#include <utility>

#include "proto/grpc_buffer.hpp"
#include "transport/local_socket.hpp"
#include "transport/pem.hpp"

namespace pillarize::sdk {
namespace {

constexpr const char* service_config = R"({
  "loadBalancingConfig": [{"round_robin": {}}],
  "healthCheckConfig": {"serviceName": ""},
  "methodConfig": [{
    "name": [{"service": "pillarize.v1.Voxelizer", "method": "Voxelize"},
             {"service": "pillarize.v1.Voxelizer", "method": "Describe"}],
    "retryPolicy": {"maxAttempts": 5, "initialBackoff": "0.02s", "maxBackoff": "0.5s",
                    "backoffMultiplier": 3, "retryableStatusCodes": ["UNAVAILABLE"]}
  }]
})";

/// A nearby server may answer a request of this size within the time of a spin().
constexpr std::size_t small_request_bytes = std::size_t{128} << 10U;

/// Tries of a call whose server is lost in the middle of its reply.
constexpr int max_cut_replies = 3;

std::shared_ptr<grpc::ChannelCredentials> credentials_of(const std::optional<Tls>& tls) {
  if (!tls) return grpc::InsecureChannelCredentials();
  if (tls->cert.empty() != tls->key.empty()) {
    throw InvalidArgument("mutual TLS needs both a certificate and its key");
  }
  return grpc::SslCredentials({.pem_root_certs = transport::read_pem(tls->ca),
                               .pem_private_key = transport::read_pem(tls->key),
                               .pem_cert_chain = transport::read_pem(tls->cert)});
}

bool is_this_host(std::string_view address) {
  return address.starts_with("127.") || address.starts_with("localhost:") ||
         address.starts_with("[::1]:") || address.starts_with("ipv4:127.");
}

std::shared_ptr<grpc::Channel> open(const std::string& address, const ClientOptions& options) {
  // gRPC would otherwise stop with the last channel, on a thread that can race the process's exit.
  static std::once_flag started;
  std::call_once(started, grpc_init);

  grpc::ChannelArguments arguments;
  arguments.SetServiceConfigJSON(service_config);
  arguments.SetInt(GRPC_ARG_SERVICE_CONFIG_DISABLE_RESOLUTION, 1);
  arguments.SetMaxReceiveMessageSize(INT_MAX);
  // Past the default of 256 KiB a request is never retried. Its bytes are held, not copied.
  arguments.SetInt(GRPC_ARG_PER_RPC_RETRY_BUFFER_SIZE, INT_MAX);
  arguments.SetInt(GRPC_ARG_INITIAL_RECONNECT_BACKOFF_MS, 100);
  arguments.SetInt(GRPC_ARG_MAX_RECONNECT_BACKOFF_MS, 1000);
  arguments.SetInt(GRPC_ARG_DNS_MIN_TIME_BETWEEN_RESOLUTIONS_MS, 1000);
  // A host that has vanished closes no connection.
  arguments.SetInt(GRPC_ARG_KEEPALIVE_TIME_MS, 10'000);
  arguments.SetInt(GRPC_ARG_KEEPALIVE_TIMEOUT_MS, 10'000);
  arguments.SetInt(GRPC_ARG_HTTP2_MAX_PINGS_WITHOUT_DATA, 0);
  // A server shares itself out by connection, so each client has its own.
  arguments.SetInt(GRPC_ARG_USE_LOCAL_SUBCHANNEL_POOL, 1);
  if (is_this_host(address)) arguments.SetInt(GRPC_ARG_ENABLE_HTTP_PROXY, 0);
  if (options.tls && !options.tls->server_name.empty()) {
    arguments.SetSslTargetNameOverride(options.tls->server_name);
  }
  return grpc::CreateCustomChannel(address, credentials_of(options.tls), arguments);
}

/// Everything that gRPC uses until a unary call has ended.
struct Attempt {
  grpc::CompletionQueue queue;
  grpc::ClientContext context;
  grpc::ByteBuffer reply;
  grpc::Status status;

  /// Waits for the call's end, which is the queue's only event.
  ~Attempt() {
    queue.Shutdown();
    void* tag = nullptr;
    for (bool ok = false; queue.Next(&tag, &ok);) continue;
  }
};

std::chrono::system_clock::time_point wall_time(Clock::duration from_now) {
  return std::chrono::system_clock::now() + from_now;
}

/// gRPC ends no call, whatever its deadline, while a write of it is stuck in a full socket. So a
/// call that is given up is left to another thread.
void await(std::unique_ptr<Attempt>& attempt, bool is_small, const Deadline& deadline) {
  const auto ended = [&](Clock::time_point until) {
    void* tag = nullptr;
    bool ok = false;
    return attempt->queue.AsyncNext(&tag, &ok, wall_time(until - Clock::now())) ==
           grpc::CompletionQueue::GOT_EVENT;
  };
  try {
    if (is_small && spin([&] { return ended(Clock::now() - std::chrono::seconds(1)); })) return;
    while (!ended(deadline.next_check())) continue;
  } catch (...) {
    attempt->context.TryCancel();
    if (!ended(Clock::now() + std::chrono::milliseconds(10))) {
      std::thread([stuck = std::move(attempt)] {}).detach();
    }
    throw;
  }
}

}  // namespace

Channel::Channel(std::string address, const ClientOptions& options)
    : address_(std::move(address)),
      wait_for_ready_(options.wait_for_ready),
      has_tls_(options.tls.has_value()),
      stub_(open(address_, options)) {}

grpc::ByteBuffer Channel::call(const std::string& method, const grpc::ByteBuffer& request,
                               const Deadline& deadline) {
  for (int tries = 1;; ++tries) {
    std::ignore = deadline.next_check();
    auto attempt = std::make_unique<Attempt>();
    attempt->context.set_deadline(wall_time(deadline.left()));
    attempt->context.set_wait_for_ready(wait_for_ready_);
    const auto reader = stub_.PrepareUnaryCall(&attempt->context, method, request, &attempt->queue);
    reader->StartCall();
    reader->Finish(&attempt->reply, &attempt->status, attempt.get());
    await(attempt, request.Length() <= small_request_bytes, deadline);

    if (attempt->status.ok()) return attempt->reply;
    const auto code = attempt->status.error_code();
    // Only a server that is stopping cancels a call.
    const bool cut =
        code == grpc::StatusCode::CANCELLED ||
        (code == grpc::StatusCode::UNAVAILABLE &&
         attempt->context.GetServerInitialMetadata().contains(wire::reply_started_key));
    if (!cut || tries == max_cut_replies) fail(attempt->status, deadline);
  }
}

void Channel::fail(const grpc::Status& status, const Deadline& deadline) const {
  const std::string& message = status.error_message();
  switch (status.error_code()) {
    case grpc::StatusCode::DEADLINE_EXCEEDED:
      deadline.expire();
    case grpc::StatusCode::CANCELLED:
    case grpc::StatusCode::UNAVAILABLE: {
      const bool may_be_tls = message.find("Socket closed") != std::string::npos ||
                              message.find("handshake") != std::string::npos ||
                              message.find("certificate") != std::string::npos;
      const char* hint = has_tls_ ? " (check the TLS settings of both ends)"
                                  : " (if the server uses TLS, this client must too)";
      throw Unavailable("the server at " + address_ + " is unavailable: " + message +
                        (may_be_tls && !transport::unix_path(address_) ? hint : ""));
    }
    case grpc::StatusCode::RESOURCE_EXHAUSTED:
      if (message.find("larger than max") != std::string::npos) {
        throw ResourceExhausted("the request is past the server's limit --max-request-bytes: " +
                                message);
      }
      [[fallthrough]];
    default:
      wire::raise(status.error_code(), message);
  }
}

void Channel::check_health(const Deadline& deadline) {
  // These have the wire format of grpc.health.v1's messages, whose names a program may have taken.
  const google::protobuf::StringValue every_service;
  google::protobuf::Int32Value status;
  constexpr int serving = 1;
  const wire::Received reply(call("/grpc.health.v1.Health/Check",
                                  wire::to_buffer(wire::serialize(every_service)), deadline));
  wire::parse(reply.parts(), status, {}, {});
  if (status.value() != serving) throw Unavailable("the server at " + address_ + " is not serving");
}

}  // namespace pillarize::sdk
