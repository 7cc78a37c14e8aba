#pragma once

#include <sys/un.h>

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "proto/descriptor.hpp"
#include "proto/status.hpp"

namespace google::protobuf {
class MessageLite;
}

/// The socket that pillarize/v1/local.proto describes.
namespace pillarize::wire {

inline constexpr std::uint32_t local_protocol = 1;
inline constexpr std::string_view local_suffix = ".shm";
inline constexpr std::size_t max_packet_bytes = std::size_t{64} << 10U;
/// A server reads on until this many requests of one connection are unanswered.
inline constexpr std::size_t local_window = 16;
/// Region numbers in one list of one packet.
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

  /// False if there is no room yet. Throws Unavailable once the peer has gone.
  [[nodiscard]] bool send(const google::protobuf::MessageLite& message, int attached = -1) const;

  /// False if nothing has come yet. Without `attached`, a descriptor that comes is never opened.
  /// Throws Unavailable once the peer has gone, or if it breaks the protocol.
  [[nodiscard]] bool receive(google::protobuf::MessageLite& message,
                             Descriptor* attached = nullptr);

  /// Waits for a packet or the connection's end, but not past `until`. It may return sooner.
  void wait(Clock::time_point until) const;

  /// Ends the connection, even if a forked child has a copy of it.
  void shut_down() const;

  [[nodiscard]] int fd() const { return socket_.get(); }

 private:
  Descriptor socket_;
  std::vector<char> packet_ = std::vector<char>(max_packet_bytes);
};

}  // namespace pillarize::wire
