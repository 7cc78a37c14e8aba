#pragma once

#include <gmock/gmock.h>
#include <sys/types.h>

#include <chrono>
#include <filesystem>
#include <functional>
#include <memory>
#include <semaphore>
#include <string>
#include <thread>
#include <vector>

#include "pillarize/client.hpp"
#include "server/config.hpp"
#include "server/metrics.hpp"
#include "server/server.hpp"
#include "support/folder.hpp"
#include "support/reference.hpp"

namespace grpc {
class Channel;
}

namespace pillarize::test {

using namespace std::chrono_literals;
using testing::HasSubstr;

inline const Spec kitti{.preset = "kitti"};

/// Matches a callable that throws `E` with `text` in its message.
template <typename E>
auto throws(const std::string& text) {
  return testing::ThrowsMessage<E>(HasSubstr(text));
}

/// Whether `condition` comes to hold within 20 seconds.
bool eventually(const std::function<bool()>& condition);

/// The value of one series, such as `pillarize_requests_total{status="OK"}`, fetched by HTTP.
double metric(const std::string& address, const std::string& series);

/// A connection of its own, with no retries. With a small window, unread replies stay in the
/// server.
std::shared_ptr<grpc::Channel> connect(const std::string& address, bool small_window = false);

/// Seeded points of four fields.
struct Scan {
  explicit Scan(std::size_t points, unsigned seed = 1) : values(random_scan(points, 4, seed)) {}

  [[nodiscard]] Frame frame() const { return Cloud::packed(values, 4); }
  [[nodiscard]] std::string bytes() const;
  [[nodiscard]] testing::AssertionResult gives(const Result& result,
                                               const Spec& spec = kitti) const;

  std::vector<float> values;
};

/// A server in this process, on a free loopback port and a Unix socket.
class TestServer {
 public:
  explicit TestServer(server::Config config = {}, std::function<void()> on_device_lost = {});

  [[nodiscard]] server::Load load() const;
  [[nodiscard]] double metric(const std::string& series) const;

  Folder folder;
  std::unique_ptr<server::Server> server;
  std::string tcp;
  std::string local;
};

/// Keeps a server's only worker busy until it is dropped.
class Obstruction {
 public:
  explicit Obstruction(TestServer& server);
  ~Obstruction();

 private:
  std::binary_semaphore entered_{0};
  std::binary_semaphore released_{0};
  std::binary_semaphore done_{0};
  std::jthread thread_;
};

/// A program of this build, or one on the PATH. Unless it is waited for, it must run to the end.
class Process {
 public:
  explicit Process(std::vector<std::string> command, std::vector<std::string> environment = {});
  Process(const Process&) = delete;
  Process& operator=(const Process&) = delete;
  ~Process();

  /// What follows `prefix` on the first line of output that has it, once there is one.
  [[nodiscard]] std::string await(const std::string& prefix) const;
  [[nodiscard]] std::string output() const;
  [[nodiscard]] std::string errors() const;
  [[nodiscard]] pid_t pid() const { return pid_; }
  void signal(int number) const;
  /// The exit status, or minus the signal that ended it.
  int wait();

 private:
  Folder folder_;
  pid_t pid_ = 0;
};

/// pillarize-server, once it is ready.
class ServerProcess : public Process {
 public:
  explicit ServerProcess(const std::string& listen = "127.0.0.1:0",
                         const std::vector<std::string>& flags = {});

  std::string address;
};

}  // namespace pillarize::test
