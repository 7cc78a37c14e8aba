#pragma once

#include <memory>
#include <mutex>
#include <optional>
#include <string>

#include "client/cpp/channel.hpp"
#include "client/cpp/grpc_stream.hpp"
#include "client/cpp/local_link.hpp"
#include "pillarize/client.hpp"

namespace pillarize::sdk {

/// The connections to one address, each opened when it is first needed and again when it has ended,
/// and the memory that their calls recycle. Any thread may use it.
class Connections {
 public:
  /// Throws InvalidArgument for options that cannot work.
  Connections(std::string address, ClientOptions options);

  Channel& channel();
  std::shared_ptr<GrpcStream> stream();

  /// Null if the address or the options rule shared memory out, or if it cannot be reached.
  std::shared_ptr<LocalLink> local_link(const Deadline& deadline);

  /// A link to a server on that GPU. Throws DeviceUnavailable, saying why there can be none.
  std::shared_ptr<LocalLink> gpu_link(Device device, const Deadline& deadline);

  /// Pooled memory, which a forked child may drop.
  [[nodiscard]] Allocator allocator() const;

  [[nodiscard]] const std::string& address() const { return address_; }
  [[nodiscard]] const ClientOptions& options() const { return options_; }

 private:
  std::shared_ptr<LocalLink> connect(const Deadline& deadline);

  std::string address_;
  ClientOptions options_;
  /// Set if shared memory is to be tried.
  std::optional<std::string> socket_path_;
  Pool pool_;

  std::mutex mutex_;
  std::optional<Channel> channel_;
  std::shared_ptr<GrpcStream> stream_;
  std::shared_ptr<LocalLink> link_;
};

}  // namespace pillarize::sdk
