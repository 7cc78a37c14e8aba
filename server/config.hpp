#pragma once

#include <algorithm>
#include <chrono>
#include <filesystem>
#include <map>
#include <string>
#include <vector>

#include "pillarize/device.hpp"
#include "pillarize/encoder.hpp"
#include "pillarize/spec.hpp"
#include "server/limits.hpp"
#include "transport/spread.hpp"

namespace pillarize::server {

/// PEM text. Without a certificate there is no TLS, and without `client_ca` no mutual TLS.
struct TlsConfig {
  std::string cert{};
  std::string key{};
  std::string client_ca{};
};

/// Throws InvalidArgument, naming the flag and the cause, unless the settings can serve TLS. gRPC
/// would only log the fault, and then drop every connection.
void check_tls(const TlsConfig& tls);

struct Config {
  /// Each is "host:port", ":port" or "unix:PATH". Port 0 takes a free one.
  std::vector<std::string> listen{"127.0.0.1:50051"};
  /// For TCP addresses only. A Unix socket is guarded by its mode.
  TlsConfig tls{};
  bool allow_plaintext = false;
  unsigned socket_mode = 0600;

  /// "host:port" for Prometheus, or empty.
  std::string metrics{};
  bool allow_public_metrics = false;

  Device device{};
  /// 0 picks a number that suits the device.
  int workers = 0;
  /// What 0 stands for on the CPU.
  int cpu_workers = std::min(transport::cores(), 16);
  /// How many shared-memory connections may poll for their next request at once. -1 is a quarter of
  /// `cpu_workers`.
  int pollers = -1;
  std::map<std::string, Spec> models{};
  /// Of the models that have one.
  std::map<std::string, Encoder> encoders{};
  Limits limits{};
  /// How long a stopping server waits for the requests in hand.
  std::chrono::seconds drain_timeout{25};
  /// If not 0, a gRPC connection is asked to close at about this age. Only then does its client
  /// look the address up again, and find replicas that have been added.
  int max_connection_seconds = 0;
};

/// The default settings, lowered to fit the memory and CPU limits of a version 2 control group, so
/// that overload is refused before the kernel kills the server for it.
Config defaults_within(const std::filesystem::path& control_group);

}  // namespace pillarize::server
