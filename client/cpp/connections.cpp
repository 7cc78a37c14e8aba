#include "client/cpp/connections.hpp"

#include <utility>

#include "client/cpp/fork.hpp"

namespace pillarize::sdk {

Connections::Connections(std::string address, ClientOptions options)
    : address_(std::move(address)), options_(std::move(options)) {
  if (address_.empty()) throw InvalidArgument("the server's address is empty");
  if (options_.max_in_flight == 0) throw InvalidArgument("max_in_flight must be at least 1");
  if (const auto path = transport::unix_path(address_)) {
    transport::unix_address(*path + std::string(transport::local_suffix));
    if (options_.tls) {
      throw InvalidArgument(address_ + " takes no TLS: a Unix socket is guarded by its file mode");
    }
    if (options_.shared_memory) socket_path_ = path;
  }
}

Channel& Connections::channel() {
  const std::lock_guard lock(mutex_);
  if (!channel_) channel_.emplace(address_, options_);
  return *channel_;
}

std::shared_ptr<GrpcStream> Connections::stream() {
  Channel& opened = channel();
  std::shared_ptr<GrpcStream> ended;  // Dropped after the lock, since that can wait.
  const std::lock_guard lock(mutex_);
  if (!stream_ || stream_->ended()) {
    ended = std::exchange(stream_, std::make_shared<GrpcStream>(opened, options_.max_in_flight));
  }
  return stream_;
}

/// The lock is not held while connecting, so that each caller keeps to its own deadline.
std::shared_ptr<LocalLink> Connections::connect(const Deadline& deadline) {
  std::unique_lock lock(mutex_);
  if (link_ && !link_->ended()) return link_;
  lock.unlock();
  auto fresh = std::make_shared<LocalLink>(*socket_path_, deadline);
  lock.lock();
  if (!link_ || link_->ended()) link_ = std::move(fresh);
  return link_;
}

std::shared_ptr<LocalLink> Connections::local_link(const Deadline& deadline) {
  try {
    return socket_path_ ? connect(deadline) : nullptr;
  } catch (const Unavailable&) {
    return nullptr;
  }
}

std::shared_ptr<LocalLink> Connections::gpu_link(Device device, const Deadline& deadline) {
  std::shared_ptr<LocalLink> link = local_link(deadline);
  // A server that is simply not there is reported, or waited for, as in any other call.
  if (socket_path_ && !link) channel().check_health(deadline);
  const std::string refusal = "the result cannot be left on " + device.name() + ": ";
  try {
    if (!socket_path_) throw DeviceUnavailable("that needs a unix: address, with shared_memory on");
    if (!link) link = connect(deadline);
    link->require_same_gpu(device);
    return link;
  } catch (const Unavailable& error) {
    throw DeviceUnavailable(refusal + error.what());
  } catch (const DeviceUnavailable& error) {
    throw DeviceUnavailable(refusal + error.what());
  }
}

Allocator Connections::allocator() const {
  return [pool = pool_](std::size_t bytes) { return fork_safe(pool(bytes)); };
}

}  // namespace pillarize::sdk
