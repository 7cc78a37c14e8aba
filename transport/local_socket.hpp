#pragma once

#include <sys/un.h>

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "pillarize/service_error.hpp"
#include "transport/descriptor.hpp"

/// The socket that pillarize/v1/local.proto describes.
namespace pillarize::transport {

inline constexpr std::uint32_t local_protocol = 2;
inline constexpr std::string_view local_suffix = ".shm";
inline constexpr std::size_t max_packet_bytes = std::size_t{64} << 10U;
/// A server stops reading a connection while this many of its requests are unanswered.
inline constexpr std::size_t local_window = 16;
/// The longest list of region numbers in a packet.
inline constexpr std::size_t max_listed_regions = 512;

/// The path in "unix:PATH" or "unix:///PATH", or nothing for another kind of address.
std::optional<std::string> unix_path(std::string_view address);

/// Throws InvalidArgument if the path is empty or too long.
sockaddr_un unix_address(const std::string& path);

/// One end of a connection. Only wait() blocks. One thread may send while another receives.
class LocalSocket {
 public:
  explicit LocalSocket(Descriptor socket) : socket_(std::move(socket)) {}

  /// Throws Unavailable.
  static LocalSocket connect(const std::string& path);

  /// Sends a Protobuf message. False if the socket is full. Throws Unavailable once the peer has
  /// gone.
  [[nodiscard]] bool send(const auto& message, int attached = -1) const {
    return send_packet(message.SerializeAsString(), attached);
  }

  /// False if nothing has come yet. Without `attached`, a descriptor that comes is never opened.
  /// Throws Unavailable once the peer has gone, or if it breaks the protocol.
  [[nodiscard]] bool receive(auto& message, Descriptor* attached = nullptr) {
    const int size = receive_packet(attached);
    if (size == 0 || message.ParseFromArray(packet_.data(), size)) return size > 0;
    throw Unavailable("the connection carried a malformed packet");
  }

  /// Waits for a packet or the connection's end, but not past `until`. It may return sooner.
  void wait(std::chrono::steady_clock::time_point until) const;

  /// Ends the connection, even if a forked child has a copy of it.
  void shut_down() const;

  [[nodiscard]] int fd() const { return socket_.get(); }

 private:
  [[nodiscard]] bool send_packet(std::string packet, int attached) const;
  /// The size of what is now in `packet_`, or 0 if nothing has come.
  int receive_packet(Descriptor* attached);

  Descriptor socket_;
  std::vector<char> packet_ = std::vector<char>(max_packet_bytes);
};

}  // namespace pillarize::transport
