#include "client/cpp/channel.hpp"

#include <google/protobuf/wrappers.pb.h>
#include <grpc/grpc.h>
#include <grpcpp/create_channel.h>

#include <climits>
#include <memory>
#include <mutex>
#include <thread>
#include <tuple>
#include <utility>

#include "client/cpp/credentials.hpp"
#include "proto/grpc_buffer.hpp"
#include "proto/grpc_start.hpp"
#include "transport/local_socket.hpp"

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

/// After a failed DNS lookup, gRPC waits up to two minutes before the next, and no setting or call
/// shortens that. So a channel that reaches no server is replaced once it is this old.
constexpr std::chrono::milliseconds renewal_age{500};

/// gRPC would ask a proxy for a whole list of addresses as one host.
bool may_use_proxy(std::string_view address) {
  const std::vector<std::string> listed = listed_hosts(address);
  if (listed.size() > 1) return false;
  if (!listed.empty()) return !listed[0].starts_with("127.") && listed[0] != "::1";
  return !address.starts_with("127.") && !address.starts_with("localhost:") &&
         !address.starts_with("[::1]:");
}

grpc::ChannelArguments arguments_for(const std::string& address, const ClientOptions& options) {
  wire::start_grpc();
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
  if (!may_use_proxy(address)) arguments.SetInt(GRPC_ARG_ENABLE_HTTP_PROXY, 0);
  if (options.tls && !options.tls->server_name.empty()) {
    arguments.SetSslTargetNameOverride(options.tls->server_name);
  }
  return arguments;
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
      arguments_(arguments_for(address_, options)),
      credentials_(credentials_for(address_, options.tls)) {}

std::shared_ptr<grpc::Channel> Channel::current() {
  const std::lock_guard lock(mutex_);
  if (!channel_ || (channel_->GetState(false) == GRPC_CHANNEL_TRANSIENT_FAILURE &&
                    Clock::now() > opened_ + renewal_age)) {
    channel_ = grpc::CreateCustomChannel(address_, credentials_, arguments_);
    opened_ = Clock::now();
  }
  return channel_;
}

grpc::ByteBuffer Channel::call(const std::string& method, const grpc::ByteBuffer& request,
                               const Deadline& deadline) {
  for (int cut_replies = 0;;) {
    std::ignore = deadline.next_check();
    auto attempt = std::make_unique<Attempt>();
    attempt->context.set_deadline(wall_time(deadline.left()));
    const auto channel = current();
    const auto is_ready = [&] { return channel->GetState(false) == GRPC_CHANNEL_READY; };
    const bool was_ready = is_ready();
    const auto reader = grpc::GenericStub(channel).PrepareUnaryCall(&attempt->context, method,
                                                                    request, &attempt->queue);
    reader->StartCall();
    reader->Finish(&attempt->reply, &attempt->status, attempt.get());
    await(attempt, request.Length() <= small_request_bytes, deadline);

    if (attempt->status.ok()) return attempt->reply;
    const auto code = attempt->status.error_code();
    // gRPC's own wait_for_ready would stay on a channel that is due to be replaced.
    if (wait_for_ready_ && code == grpc::StatusCode::UNAVAILABLE && !(was_ready && is_ready())) {
      std::this_thread::sleep_for(std::chrono::milliseconds(10));
      continue;
    }
    // Only a server that is stopping cancels a call.
    const bool cut =
        code == grpc::StatusCode::CANCELLED ||
        (code == grpc::StatusCode::UNAVAILABLE &&
         attempt->context.GetServerInitialMetadata().contains(wire::reply_started_key));
    if (!cut || ++cut_replies == max_cut_replies) fail(attempt->status, deadline);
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
