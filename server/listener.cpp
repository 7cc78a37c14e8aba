#include "server/listener.hpp"

#include <netdb.h>
#include <netinet/in.h>
#include <sys/stat.h>

#include <algorithm>
#include <array>
#include <cstring>
#include <filesystem>
#include <memory>
#include <utility>

#include "pillarize/error.hpp"
#include "pillarize/text.hpp"
#include "transport/local_socket.hpp"

namespace pillarize::server {
namespace {

using transport::Descriptor;

template <typename Address>
const sockaddr* generic(const Address& address) {
  return reinterpret_cast<const sockaddr*>(&address);
}

[[noreturn]] void cannot_listen(const std::string& address, const std::string& why) {
  throw Error("cannot listen on " + address + ": " + why);
}

Descriptor open_socket(int family, int type) {
  return Descriptor(::socket(family, type | SOCK_CLOEXEC | SOCK_NONBLOCK, 0));
}

Endpoint endpoint_of(int socket) {
  Endpoint endpoint{.size = sizeof(sockaddr_storage)};
  ::getsockname(socket, reinterpret_cast<sockaddr*>(&endpoint.address), &endpoint.size);
  return endpoint;
}

/// IPv4 and IPv6 keep it in the same place.
in_port_t& port_of(Endpoint& endpoint) {
  return reinterpret_cast<sockaddr_in*>(&endpoint.address)->sin_port;
}

void remove_stale_socket(const std::string& path, int type) {
  std::error_code missing;
  const auto status = std::filesystem::symlink_status(path, missing);
  if (!std::filesystem::exists(status)) return;
  if (!std::filesystem::is_socket(status)) cannot_listen(path, "it exists, and is not a socket");
  const sockaddr_un address = transport::unix_address(path);
  const Descriptor probe = open_socket(AF_UNIX, type);
  if (::connect(probe.get(), generic(address), sizeof(address)) == 0) {
    cannot_listen(path, "another server is listening there");
  }
  if (errno != ECONNREFUSED || ::unlink(path.c_str()) != 0)
    cannot_listen(path, transport::last_error());
}

}  // namespace

bool Endpoint::is_loopback() const {
  if (address.ss_family == AF_INET6) {
    return IN6_IS_ADDR_LOOPBACK(&reinterpret_cast<const sockaddr_in6*>(&address)->sin6_addr);
  }
  const in_addr ip = reinterpret_cast<const sockaddr_in*>(&address)->sin_addr;
  return ntohl(ip.s_addr) >> IN_CLASSA_NSHIFT == IN_LOOPBACKNET;
}

std::string Endpoint::text() const {
  std::array<char, NI_MAXHOST> host{};
  std::array<char, NI_MAXSERV> port{};
  ::getnameinfo(generic(address), size, host.data(), host.size(), port.data(), port.size(),
                NI_NUMERICHOST | NI_NUMERICSERV);
  const std::string name = host.data();
  return (address.ss_family == AF_INET6 ? "[" + name + "]" : name) + ":" + port.data();
}

std::vector<Endpoint> resolve_endpoints(const std::string& host_and_port) {
  const std::size_t colon = host_and_port.rfind(':');
  std::string host = host_and_port.substr(0, colon);
  if (host.starts_with('[') && host.ends_with(']')) host = host.substr(1, host.size() - 2);
  const std::string port = colon == std::string::npos ? "" : host_and_port.substr(colon + 1);
  if (!to_number<std::uint16_t>(port)) {
    throw InvalidArgument("the address '" + host_and_port + "' is not HOST:PORT");
  }

  const addrinfo hints{.ai_flags = AI_NUMERICSERV | AI_PASSIVE, .ai_socktype = SOCK_STREAM};
  addrinfo* found = nullptr;
  if (const int code =
          ::getaddrinfo(host.empty() ? nullptr : host.c_str(), port.c_str(), &hints, &found);
      code != 0) {
    throw InvalidArgument("cannot resolve '" + host + "': " + ::gai_strerror(code));
  }
  const std::unique_ptr<addrinfo, void (*)(addrinfo*)> list(found, ::freeaddrinfo);
  std::vector<Endpoint> endpoints;
  for (const addrinfo* entry = found; entry != nullptr; entry = entry->ai_next) {
    Endpoint endpoint{.size = entry->ai_addrlen};
    std::memcpy(&endpoint.address, entry->ai_addr, entry->ai_addrlen);
    if (std::ranges::count(endpoints, endpoint.text(), &Endpoint::text) == 0) {
      endpoints.push_back(endpoint);
    }
  }
  return endpoints;
}

std::vector<Listener> Listener::tcp(std::vector<Endpoint> endpoints) {
  std::vector<Listener> listeners;
  std::string why;
  for (Endpoint& endpoint : endpoints) {
    if (!listeners.empty()) {
      Endpoint first = endpoint_of(listeners.front().fd());
      port_of(endpoint) = port_of(first);
    }
    Descriptor socket = open_socket(endpoint.address.ss_family, SOCK_STREAM);
    // This lets a restarted server in. Unlike SO_REUSEPORT, it lets no second server in.
    const int on = 1;
    if (endpoint.address.ss_family == AF_INET6 && endpoints.size() > 1) {
      // Otherwise "::" would claim the IPv4 port too.
      ::setsockopt(socket.get(), IPPROTO_IPV6, IPV6_V6ONLY, &on, sizeof(on));
    }
    if (socket && ::setsockopt(socket.get(), SOL_SOCKET, SO_REUSEADDR, &on, sizeof(on)) == 0 &&
        ::bind(socket.get(), generic(endpoint.address), endpoint.size) == 0 &&
        ::listen(socket.get(), SOMAXCONN) == 0) {
      listeners.push_back(Listener(std::move(socket)));
      continue;
    }
    const bool not_on_this_host = errno == EADDRNOTAVAIL || errno == EAFNOSUPPORT;
    why = transport::last_error();
    if (!not_on_this_host) cannot_listen(endpoint.text(), why);
  }
  if (listeners.empty()) cannot_listen(endpoints.at(0).text(), why);
  return listeners;
}

Listener::Listener(Kind kind, std::string path, unsigned mode)
    : kind_(kind), path_(std::move(path)) {
  const int type = kind == Kind::shared_memory ? SOCK_SEQPACKET : SOCK_STREAM;
  const sockaddr_un address = transport::unix_address(path_);
  remove_stale_socket(path_, type);
  socket_ = open_socket(AF_UNIX, type);
  // Nobody can connect before listen(), so the socket is never more open than its mode.
  if (!socket_ || ::bind(fd(), generic(address), sizeof(address)) != 0 ||
      ::chmod(path_.c_str(), mode) != 0 || ::listen(fd(), SOMAXCONN) != 0) {
    cannot_listen(path_, transport::last_error());
  }
}

Listener::~Listener() {
  if (socket_ && kind_ != Kind::tcp) ::unlink(path_.c_str());
}

std::string Listener::address() const {
  return kind_ == Kind::tcp ? endpoint_of(fd()).text() : "unix:" + path_;
}

}  // namespace pillarize::server
