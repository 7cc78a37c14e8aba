#include "harness.hpp"

#include <fcntl.h>
#include <grpcpp/create_channel.h>
#include <spawn.h>
#include <sys/wait.h>

#include <array>
#include <csignal>
#include <fstream>
#include <stdexcept>
#include <thread>

#include "server/engine.hpp"
#include "server/listener.hpp"
#include "support/golden.hpp"

namespace pillarize::test {
namespace {

std::string http_get(const std::string& address, const std::string& path) {
  const server::Endpoint endpoint = server::resolve_endpoints(address).front();
  const transport::Descriptor socket(::socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0));
  const auto* to = reinterpret_cast<const sockaddr*>(&endpoint.address);
  const std::string request = "GET " + path + " HTTP/1.0\r\n\r\n";
  if (::connect(socket.get(), to, endpoint.size) != 0 ||
      ::write(socket.get(), request.data(), request.size()) < 0) {
    throw std::runtime_error("cannot reach " + address);
  }
  std::string reply;
  std::array<char, 4096> part{};
  for (ssize_t size = 0; (size = ::read(socket.get(), part.data(), part.size())) > 0;) {
    reply.append(part.data(), size);
  }
  return reply;
}

std::string locate(const std::string& program) {
  const auto tests = std::filesystem::read_symlink("/proc/self/exe").parent_path();
  for (const auto& folder : {tests, tests / "../../bin"}) {
    if (std::filesystem::exists(folder / program)) return folder / program;
  }
  return program;
}

std::vector<char*> pointers(std::vector<std::string>& words) {
  std::vector<char*> all(words.size() + 1);
  std::ranges::transform(words, all.begin(), [](std::string& word) { return word.data(); });
  return all;
}

std::vector<std::string> server_command(const std::string& listen, std::vector<std::string> flags) {
  flags.insert(flags.begin(), {"pillarize-server", "--listen", listen});
  return flags;
}

}  // namespace

bool eventually(const std::function<bool()>& condition) {
  const auto deadline = std::chrono::steady_clock::now() + 20s;
  while (!condition()) {
    if (std::chrono::steady_clock::now() > deadline) return false;
    std::this_thread::sleep_for(2ms);
  }
  return true;
}

std::shared_ptr<grpc::Channel> connect(const std::string& address, bool small_window) {
  grpc::ChannelArguments arguments;
  arguments.SetMaxReceiveMessageSize(-1);
  arguments.SetInt(GRPC_ARG_ENABLE_HTTP_PROXY, 0);
  arguments.SetInt(GRPC_ARG_ENABLE_RETRIES, 0);
  arguments.SetInt(GRPC_ARG_USE_LOCAL_SUBCHANNEL_POOL, 1);
  arguments.SetInt(GRPC_ARG_HTTP2_BDP_PROBE, small_window ? 0 : 1);
  return grpc::CreateCustomChannel(address, grpc::InsecureChannelCredentials(), arguments);
}

std::string Scan::bytes() const {
  return {reinterpret_cast<const char*>(values.data()), values.size() * sizeof(float)};
}

testing::AssertionResult Scan::gives(const Result& result, const Spec& spec) const {
  return same(result, reference(spec, std::array{frame()}));
}

TestServer::TestServer(server::Config config, std::function<void()> on_device_lost) {
  config.listen = {"127.0.0.1:0", "unix:" + folder / "socket"};
  if (config.workers == 0) config.workers = 3;
  server = std::make_unique<server::Server>(config, std::move(on_device_lost));
  tcp = server->addresses()[0];
  local = server->addresses()[1];
}

server::Load TestServer::load() const { return server->engine().load(); }

double TestServer::metric(const std::string& series) const {
  return test::metric(server->metrics_address(), series);
}

double metric(const std::string& address, const std::string& series) {
  const std::string page = http_get(address, "/metrics");
  const std::size_t start = page.find("\n" + series + " ");
  if (start == std::string::npos) throw std::runtime_error("no " + series + " in " + page);
  return std::stod(page.substr(start + series.size() + 2));
}

// So small a job runs on the thread that submits it.
Obstruction::Obstruction(TestServer& server)
    : thread_([this, &engine = server.server->engine()] {
        engine.submit(
            {.client = "obstruction",
             .decode = [](const Allocator&) { return server::DecodedRequest{resolve(kitti)}; },
             .done = [this](const auto&) { done_.release(); },
             .abandoned =
                 [this] {
                   entered_.release();
                   released_.acquire();
                   return false;
                 }});
      }) {
  entered_.acquire();
}

Obstruction::~Obstruction() {
  released_.release();
  done_.acquire();
}

Process::Process(std::vector<std::string> command, std::vector<std::string> environment) {
  for (char** entry = environ; *entry != nullptr; ++entry) environment.emplace_back(*entry);
  posix_spawn_file_actions_t files;
  posix_spawn_file_actions_init(&files);
  posix_spawn_file_actions_addopen(&files, 1, (folder_ / "1").c_str(), O_WRONLY | O_CREAT, 0600);
  posix_spawn_file_actions_addopen(&files, 2, (folder_ / "2").c_str(), O_WRONLY | O_CREAT, 0600);
  const int error = posix_spawnp(&pid_, locate(command[0]).c_str(), &files, nullptr,
                                 pointers(command).data(), pointers(environment).data());
  posix_spawn_file_actions_destroy(&files);
  if (error != 0) throw std::runtime_error("cannot start " + command[0]);
}

Process::~Process() {
  if (pid_ != 0) {
    signal(SIGKILL);
    EXPECT_EQ(wait(), -SIGKILL) << "the process had ended by itself: " << errors();
  }
  EXPECT_THAT(errors(), testing::Not(HasSubstr("Sanitizer")));
}

std::string Process::await(const std::string& prefix) const {
  std::string text;
  const auto line_end = [&] { return text.find('\n', text.find(prefix)); };
  if (!eventually([&] { return text = output(), line_end() != std::string::npos; })) {
    throw std::runtime_error("no '" + prefix + "' came: " + text + errors());
  }
  return text.substr(0, line_end()).substr(text.find(prefix) + prefix.size());
}

std::string Process::output() const { return read_file(folder_ / "1"); }
std::string Process::errors() const { return read_file(folder_ / "2"); }

void Process::signal(int number) const {
  ASSERT_NE(pid_, 0);
  ::kill(pid_, number);
  // If it has ended instead, its status is left for wait().
  siginfo_t change{};
  if (number == SIGSTOP) ::waitid(P_PID, pid_, &change, WSTOPPED | WEXITED | WNOWAIT);
}

int Process::wait() {
  int status = 0;
  if (!eventually([&] { return ::waitpid(pid_, &status, WNOHANG) == pid_; })) {
    throw std::runtime_error("the process has not ended: " + errors());
  }
  pid_ = 0;
  return WIFEXITED(status) ? WEXITSTATUS(status) : -WTERMSIG(status);
}

ServerProcess::ServerProcess(const std::string& listen, const std::vector<std::string>& flags)
    : Process(server_command(listen, flags), {"PILLARIZE_DEVICE=cpu", "PILLARIZE_WORKERS=2"}),
      address(await("listening on ")) {}

}  // namespace pillarize::test
