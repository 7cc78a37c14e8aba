#include "server/server.hpp"

#include <grpc/grpc.h>
#include <grpcpp/ext/proto_server_reflection_plugin.h>
#include <grpcpp/health_check_service_interface.h>
#include <grpcpp/resource_quota.h>
#include <grpcpp/security/server_credentials.h>
#include <grpcpp/server.h>
#include <grpcpp/server_builder.h>

#include <algorithm>
#include <array>
#include <mutex>
#include <optional>
#include <thread>
#include <utility>

#include "proto/grpc_start.hpp"
#include "server/acceptor.hpp"
#include "server/local_session.hpp"
#include "server/log.hpp"
#include "server/services.hpp"
#include "transport/local_socket.hpp"

namespace pillarize::server {
namespace {

using namespace std::chrono_literals;
using GrpcAcceptor = std::unique_ptr<grpc::experimental::ExternalConnectionAcceptor>;

/// Resolves an address, and refuses it, with `remedy`, if it is open to others and may not be.
std::vector<Endpoint> endpoints_of(const std::string& address, bool may_be_public,
                                   const std::string& remedy) {
  std::vector<Endpoint> endpoints = resolve_endpoints(address);
  if (!may_be_public && !std::ranges::all_of(endpoints, &Endpoint::is_loopback)) {
    throw InvalidArgument(address + " is open to other hosts, so it needs " + remedy);
  }
  return endpoints;
}

std::shared_ptr<grpc::ServerCredentials> tcp_credentials(const TlsConfig& tls) {
  if (tls.cert.empty() && tls.key.empty() && tls.client_ca.empty()) {
    return grpc::InsecureServerCredentials();
  }
  check_tls(tls);
  grpc::SslServerCredentialsOptions options(
      tls.client_ca.empty() ? GRPC_SSL_DONT_REQUEST_CLIENT_CERTIFICATE
                            : GRPC_SSL_REQUEST_AND_REQUIRE_CLIENT_CERTIFICATE_AND_VERIFY);
  options.pem_root_certs = tls.client_ca;
  options.pem_key_cert_pairs.push_back({tls.key, tls.cert});
  return grpc::SslServerCredentials(options);
}

void set_limits(grpc::ServerBuilder& builder, const Limits& limits) {
  builder.SetMaxReceiveMessageSize(static_cast<int>(limits.request_bytes));
  // A small compressed message can grow a thousandfold before any limit sees it.
  builder.SetCompressionAlgorithmSupportStatus(GRPC_COMPRESS_DEFLATE, false);
  builder.SetCompressionAlgorithmSupportStatus(GRPC_COMPRESS_GZIP, false);
  // These bound the messages that are still arriving, and reflection's threads.
  grpc::ResourceQuota quota;
  quota.Resize(std::max(limits.memory_bytes, 2 * limits.request_bytes)).SetMaxThreads(8);
  builder.SetResourceQuota(quota);
  builder.AddChannelArgument(GRPC_ARG_MAX_CONCURRENT_STREAMS, 128);
  builder.SetSyncServerOption(grpc::ServerBuilder::SyncServerOption::NUM_CQS, 1);
  // These free the connections of peers that are silent or dead.
  builder.AddChannelArgument(GRPC_ARG_SERVER_HANDSHAKE_TIMEOUT_MS, 10'000);
  builder.AddChannelArgument(GRPC_ARG_KEEPALIVE_TIME_MS, 120'000);
  builder.AddChannelArgument(GRPC_ARG_KEEPALIVE_PERMIT_WITHOUT_CALLS, 1);
  builder.AddChannelArgument(GRPC_ARG_HTTP2_MAX_PINGS_WITHOUT_DATA, 0);
  builder.AddChannelArgument(GRPC_ARG_HTTP2_MIN_RECV_PING_INTERVAL_WITHOUT_DATA_MS, 5'000);
}

}  // namespace

class Server::State {
 public:
  State(const Config& config, std::function<void()> on_device_lost)
      : on_device_lost_(std::move(on_device_lost)),
        engine_(config, [this](const std::string& why) { lose_device(why); }),
        calls_(engine_) {
    start_grpc();
    std::vector<Listener> listeners;
    for (const std::string& address : config.listen) listen(address, listeners);
    if (!config.metrics.empty()) expose_metrics();
    acceptor_.emplace(engine_, std::move(listeners),
                      [this](const Listener& listener, transport::Descriptor connection) {
                        serve(listener, std::move(connection));
                      });
  }

  ~State() {
    server_->GetHealthCheckService()->Shutdown();
    acceptor_.reset();
    engine_.close();
    const auto deadline = Clock::now() + engine_.config().drain_timeout;
    while (engine_.load().requests > 0 && Clock::now() < deadline) std::this_thread::sleep_for(5ms);
    if (const std::size_t left = engine_.load().requests; left > 0) {
      log::warn("cancelling " + std::to_string(left) + " requests at the drain timeout");
    }
    // Idle streams and health watches never end by themselves.
    server_->Shutdown(std::chrono::system_clock::now() + 250ms);
  }

  [[nodiscard]] const std::vector<std::string>& addresses() const { return addresses_; }
  [[nodiscard]] const std::string& metrics_address() const { return metrics_address_; }
  Engine& engine() { return engine_; }

 private:
  void start_grpc() {
    wire::start_grpc();
    grpc::EnableDefaultHealthCheckService(true);
    grpc::reflection::InitProtoReflectionServerBuilderPlugin();
    grpc::ServerBuilder builder;
    set_limits(builder, engine_.config().limits);
    if (const int seconds = engine_.config().max_connection_seconds; seconds > 0) {
      builder.AddChannelArgument(GRPC_ARG_MAX_CONNECTION_AGE_MS, seconds * 1000);
    }
    for (const auto& service : services_) builder.RegisterService(service.get());
    const auto from_fd = grpc::ServerBuilder::experimental_type::ExternalConnectionType::FROM_FD;
    tcp_ = builder.experimental().AddExternalConnectionAcceptor(
        from_fd, tcp_credentials(engine_.config().tls));
    unix_ = builder.experimental().AddExternalConnectionAcceptor(from_fd,
                                                                 grpc::InsecureServerCredentials());
    server_ = builder.BuildAndStart();
    if (!server_) throw Error("cannot start gRPC");
    server_->GetHealthCheckService()->SetServingStatus("pillarize.v1.Voxelizer", true);
    server_->GetHealthCheckService()->SetServingStatus("inference.GRPCInferenceService", true);
  }

  void listen(const std::string& address, std::vector<Listener>& listeners) {
    const Config& config = engine_.config();
    if (const auto path = transport::unix_path(address)) {
      listeners.emplace_back(Listener::Kind::unix_stream, *path, config.socket_mode);
      addresses_.push_back(listeners.back().address());
      listeners.emplace_back(Listener::Kind::shared_memory,
                             *path + std::string(transport::local_suffix), config.socket_mode);
      return;
    }
    std::vector<Listener> opened = Listener::tcp(
        endpoints_of(address, !config.tls.cert.empty() || config.allow_plaintext,
                     "--tls-cert and --tls-key, or --allow-plaintext to accept plain text"));
    addresses_.push_back(opened.front().address());
    std::ranges::move(opened, std::back_inserter(listeners));
  }

  void expose_metrics() {
    const Config& config = engine_.config();
    const std::string address =
        endpoints_of(config.metrics, config.allow_public_metrics || config.allow_plaintext,
                     "--allow-public-metrics, since metrics are plain HTTP")
            .front()
            .text();
    const int port = engine_.metrics().expose(address);
    metrics_address_ = address.substr(0, address.rfind(':') + 1) + std::to_string(port);
  }

  void serve(const Listener& listener, transport::Descriptor connection) {
    if (listener.kind() == Listener::Kind::shared_memory) {
      sessions_.serve(std::move(connection));
      return;
    }
    grpc::experimental::ExternalConnectionAcceptor::NewConnectionParameters parameters;
    parameters.listener_fd = listener.fd();
    parameters.fd = connection.release();
    (listener.kind() == Listener::Kind::tcp ? tcp_ : unix_)->HandleNewConnection(&parameters);
  }

  void lose_device(const std::string& why) {
    std::call_once(device_lost_, [&] {
      log::error("the GPU cannot be used again until the server restarts: " + why);
      server_->GetHealthCheckService()->SetServingStatus(false);
      if (on_device_lost_) on_device_lost_();
    });
  }

  std::function<void()> on_device_lost_;
  std::once_flag device_lost_;
  Engine engine_;
  GrpcCalls calls_;
  std::array<std::unique_ptr<grpc::Service>, 2> services_{make_voxelizer_service(calls_),
                                                          make_inference_service(calls_)};
  GrpcAcceptor tcp_;
  GrpcAcceptor unix_;
  std::unique_ptr<grpc::Server> server_;
  LocalSessions sessions_{engine_};
  std::vector<std::string> addresses_;
  std::string metrics_address_;
  std::optional<Acceptor> acceptor_;
};

Server::Server(const Config& config, std::function<void()> on_device_lost)
    : state_(std::make_unique<State>(config, std::move(on_device_lost))) {}

Server::~Server() = default;

const std::vector<std::string>& Server::addresses() const { return state_->addresses(); }
const std::string& Server::metrics_address() const { return state_->metrics_address(); }
Engine& Server::engine() const { return state_->engine(); }

}  // namespace pillarize::server
