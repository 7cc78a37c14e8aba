#include <fcntl.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <csignal>

#include "options.hpp"
#include "report/console.hpp"

namespace pillarize::cli {
namespace {

/// The environment, less the variables that configure the user's own servers.
std::vector<char*> default_environment() {
  std::vector<char*> variables;
  for (char** entry = environ; *entry != nullptr; ++entry) {
    if (!std::string_view(*entry).starts_with("PILLARIZE_")) variables.push_back(*entry);
  }
  variables.push_back(nullptr);
  return variables;
}

/// The pillarize-server beside this program, on a free port of loopback. It ends with this object,
/// or with this process.
class ChildServer {
 public:
  ChildServer() {
    const std::vector<char*> environment = default_environment();
    std::array<int, 2> ends{};
    if (pipe2(ends.data(), O_CLOEXEC) != 0) throw Error("cannot make a pipe");
    pid_ = fork();
    if (pid_ == 0) {
      prctl(PR_SET_PDEATHSIG, SIGTERM);
      dup2(ends[1], STDOUT_FILENO);
      execle(program_.c_str(), program_.c_str(), "--listen=127.0.0.1:0", "--log-level=warn",
             nullptr, environment.data());
      _exit(127);
    }
    close(ends[1]);
    output_ = ends[0];
  }
  ChildServer(const ChildServer&) = delete;
  ChildServer& operator=(const ChildServer&) = delete;
  ~ChildServer() {
    if (pid_ > 0 && kill(pid_, SIGTERM) == 0) waitpid(pid_, nullptr, 0);
    close(output_);
  }

  /// Waits until the server prints "listening on ADDRESS".
  [[nodiscard]] std::string read_address() const {
    std::string line;
    for (char next = 0; read(output_, &next, 1) == 1; line += next) {
      if (next == '\n') return line.substr(line.rfind(' ') + 1);
    }
    throw Error(program_.string() + " did not start");
  }

 private:
  std::filesystem::path program_ =
      std::filesystem::read_symlink("/proc/self/exe").replace_filename("pillarize-server");
  pid_t pid_ = -1;
  int output_ = -1;
};

}  // namespace

Exit run_demo(const DemoOptions& options) {
  const ChildServer child;
  const ServerOptions server{.address = child.read_address()};
  run_health(server);

  std::filesystem::create_directories(options.output);
  const auto scan = options.output / "street.bin";
  const auto tensors = options.output / "street.npz";
  const auto picture = options.output / "street.png";
  const SpecOptions spec{.keys = {.preset = "kitti"}};
  run_sample({.output = scan});
  const Exit status =
      run_voxelize({.inputs = {scan}, .output = tensors, .spec = spec, .server = server});
  if (status != Exit::done) return status;
  run_view({.input = scan, .output = picture, .spec = spec});
  print_line("The tensors are in " + tensors.string() + ", and a picture of them in " +
             picture.string());
  return Exit::done;
}

}  // namespace pillarize::cli
