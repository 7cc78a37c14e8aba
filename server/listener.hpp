#pragma once

#include <sys/socket.h>

#include <cstdint>
#include <string>
#include <vector>

#include "transport/descriptor.hpp"

namespace pillarize::server {

/// A TCP address, resolved.
struct Endpoint {
  sockaddr_storage address{};
  socklen_t size = 0;

  [[nodiscard]] bool is_loopback() const;
  /// "127.0.0.1:50051" or "[::1]:50051".
  [[nodiscard]] std::string text() const;
};

/// Every address that "host:port" stands for. Without a host, all IPv4 and IPv6 interfaces.
/// Throws InvalidArgument.
std::vector<Endpoint> resolve_endpoints(const std::string& host_and_port);

/// A listening socket. The server makes its own, since gRPC's neither count connections nor set a
/// file mode, and take a Unix socket's name from a server that is still running.
class Listener {
 public:
  enum class Kind : std::uint8_t { tcp, unix_stream, shared_memory };

  /// One for each of the endpoints that this host has, all on one port. Throws Error.
  static std::vector<Listener> tcp(std::vector<Endpoint> endpoints);

  /// Replaces a socket file that nobody listens on, and removes its own at the end. Throws Error.
  Listener(Kind kind, std::string path, unsigned mode);
  Listener(Listener&&) = default;
  Listener& operator=(Listener&&) = delete;
  ~Listener();

  [[nodiscard]] Kind kind() const { return kind_; }
  [[nodiscard]] int fd() const { return socket_.get(); }
  /// What a client connects to.
  [[nodiscard]] std::string address() const;

 private:
  explicit Listener(transport::Descriptor socket) : kind_(Kind::tcp), socket_(std::move(socket)) {}

  Kind kind_;
  transport::Descriptor socket_;
  std::string path_;
};

}  // namespace pillarize::server
