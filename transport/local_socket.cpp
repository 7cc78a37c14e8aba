#include "transport/local_socket.hpp"

#include <poll.h>
#include <sys/socket.h>

#include <algorithm>
#include <array>
#include <climits>
#include <cstring>

namespace pillarize::transport {
namespace {

/// A packet, with room for one descriptor.
struct Envelope {
  iovec bytes;
  alignas(cmsghdr) std::array<char, CMSG_SPACE(sizeof(int))> control{};
  msghdr header{};

  Envelope(char* data, std::size_t size, bool with_descriptor) : bytes{data, size} {
    header.msg_iov = &bytes;
    header.msg_iovlen = 1;
    if (!with_descriptor) return;
    header.msg_control = control.data();
    header.msg_controllen = CMSG_LEN(sizeof(int));
  }
};

bool must_wait() { return errno == EAGAIN || errno == EINTR; }

}  // namespace

std::optional<std::string> unix_path(std::string_view address) {
  for (const std::string_view scheme : {"unix://", "unix:"}) {
    if (address.starts_with(scheme)) return std::string(address.substr(scheme.size()));
  }
  return std::nullopt;
}

sockaddr_un unix_address(const std::string& path) {
  sockaddr_un address{.sun_family = AF_UNIX};
  if (path.empty() || path.size() >= sizeof(address.sun_path)) {
    throw InvalidArgument("the socket path '" + path + "' must have 1 to " +
                          std::to_string(sizeof(address.sun_path) - 1) + " bytes");
  }
  path.copy(address.sun_path, path.size());
  return address;
}

LocalSocket LocalSocket::connect(const std::string& path) {
  const sockaddr_un address = unix_address(path);
  Descriptor socket(::socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC | SOCK_NONBLOCK, 0));
  if (!socket ||
      ::connect(socket.get(), reinterpret_cast<const sockaddr*>(&address), sizeof(address)) != 0) {
    throw Unavailable("cannot connect to " + path + ": " + last_error());
  }
  return LocalSocket(std::move(socket));
}

bool LocalSocket::send_packet(std::string packet, int attached) const {
  Envelope envelope(packet.data(), packet.size(), attached >= 0);
  if (cmsghdr* control = CMSG_FIRSTHDR(&envelope.header)) {
    control->cmsg_len = CMSG_LEN(sizeof(int));
    control->cmsg_level = SOL_SOCKET;
    control->cmsg_type = SCM_RIGHTS;
    std::memcpy(CMSG_DATA(control), &attached, sizeof(int));
  }
  if (::sendmsg(fd(), &envelope.header, MSG_DONTWAIT | MSG_NOSIGNAL) >= 0) return true;
  if (must_wait()) return false;
  throw Unavailable("the connection has failed: " + last_error());
}

int LocalSocket::receive_packet(Descriptor* attached) {
  Envelope envelope(packet_.data(), packet_.size(), attached != nullptr);
  const ssize_t size = ::recvmsg(fd(), &envelope.header, MSG_DONTWAIT | MSG_CMSG_CLOEXEC);
  if (size < 0 && must_wait()) return 0;
  if (size < 0) throw Unavailable("the connection has failed: " + last_error());

  const cmsghdr* control = CMSG_FIRSTHDR(&envelope.header);
  if (attached != nullptr && control != nullptr && control->cmsg_type == SCM_RIGHTS &&
      control->cmsg_len == CMSG_LEN(sizeof(int))) {
    int received = -1;
    std::memcpy(&received, CMSG_DATA(control), sizeof(int));
    *attached = Descriptor(received);
  }
  if (size == 0) throw Unavailable("the connection was closed");
  if ((envelope.header.msg_flags & MSG_TRUNC) != 0) throw Unavailable("a packet was too long");
  return static_cast<int>(size);
}

void LocalSocket::wait(std::chrono::steady_clock::time_point until) const {
  pollfd entry{.fd = fd(), .events = POLLIN};
  const auto left =
      std::chrono::ceil<std::chrono::milliseconds>(until - std::chrono::steady_clock::now());
  ::poll(&entry, 1, static_cast<int>(std::clamp<std::int64_t>(left.count(), 0, INT_MAX)));
}

void LocalSocket::shut_down() const { ::shutdown(fd(), SHUT_RDWR); }

}  // namespace pillarize::transport
