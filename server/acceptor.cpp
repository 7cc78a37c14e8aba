#include "server/acceptor.hpp"

#include <netinet/in.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <sys/eventfd.h>
#include <sys/stat.h>

#include <utility>

#include "server/checks.hpp"
#include "server/log.hpp"

namespace pillarize::server {
namespace {

using namespace std::chrono_literals;

ino_t inode_of(int fd) {
  struct stat status{};
  return ::fstat(fd, &status) == 0 && S_ISSOCK(status.st_mode) ? status.st_ino : 0;
}

void tune_tcp(int socket, const Limits& limits) {
  const int on = 1;
  ::setsockopt(socket, IPPROTO_TCP, TCP_NODELAY, &on, sizeof(on));
  // A peer that has frozen holds a reply inside a write, where cancelling its call cannot reach.
  const auto timeout_ms = static_cast<unsigned>(limits.reply_seconds * 1000);
  ::setsockopt(socket, IPPROTO_TCP, TCP_USER_TIMEOUT, &timeout_ms, sizeof(timeout_ms));
}

}  // namespace

Acceptor::Acceptor(Engine& engine, std::vector<Listener> listeners, Handler handler)
    : engine_(engine),
      listeners_(std::move(listeners)),
      handler_(std::move(handler)),
      stop_(::eventfd(0, EFD_CLOEXEC)) {
  if (!stop_) throw ResourceExhausted("cannot open an eventfd: " + transport::last_error());
  thread_ = std::jthread([this] { run(); });
}

Acceptor::~Acceptor() { ::eventfd_write(stop_.get(), 1); }

void Acceptor::run() {
  std::vector<pollfd> entries;
  entries.reserve(listeners_.size() + 1);
  for (const Listener& listener : listeners_) entries.push_back({listener.fd(), POLLIN});
  entries.push_back({stop_.get(), POLLIN});
  while (entries.back().revents == 0) {
    if (::poll(entries.data(), entries.size(), -1) <= 0) continue;
    for (std::size_t i = 0; i < listeners_.size(); ++i) {
      try {
        if (entries[i].revents != 0) accept(listeners_[i]);
      } catch (const std::exception& error) {
        if (Clock::now() < next_warning_) continue;
        next_warning_ = Clock::now() + 10s;
        log::warn(std::string("a connection was not taken: ") + error.what());
      }
    }
  }
}

void Acceptor::accept(const Listener& listener) {
  transport::Descriptor connection(
      ::accept4(listener.fd(), nullptr, nullptr, SOCK_CLOEXEC | SOCK_NONBLOCK));
  if (!connection) {
    if (errno == EAGAIN || errno == ECONNABORTED) return;
    const std::string why = transport::last_error();
    std::this_thread::sleep_for(50ms);  // The connection is still there, so poll() would spin.
    throw ResourceExhausted(why);
  }
  const Limits& limits = engine_.config().limits;
  if (!has_room()) {
    engine_.metrics().record_refused_connection();
    throw ResourceExhausted("the server is at " + setting_of(limits, &Limits::connections));
  }
  if (listener.kind() == Listener::Kind::tcp) tune_tcp(connection.get(), limits);
  connections_[connection.get()] = inode_of(connection.get());
  handler_(listener, std::move(connection));
}

bool Acceptor::has_room() {
  const auto full = [&] { return std::ssize(connections_) >= engine_.config().limits.connections; };
  if (full()) {
    std::erase_if(connections_, [](const auto& one) { return inode_of(one.first) != one.second; });
  }
  return !full();
}

}  // namespace pillarize::server
