#include <malloc.h>
#include <sys/resource.h>
#include <unistd.h>

#include <atomic>
#include <csignal>
#include <iostream>

#include "server/engine.hpp"
#include "server/log.hpp"
#include "server/options.hpp"
#include "server/server.hpp"

namespace pillarize::server {
namespace {

/// Threads inherit the mask, so this comes before any starts.
sigset_t block_stop_signals() {
  sigset_t signals;
  sigemptyset(&signals);
  sigaddset(&signals, SIGTERM);
  sigaddset(&signals, SIGINT);
  // A blocked signal is delivered even if it is ignored, as nohup has this one.
  if (std::signal(SIGHUP, SIG_DFL) == SIG_IGN) {
    std::signal(SIGHUP, SIG_IGN);
  } else {
    sigaddset(&signals, SIGHUP);
  }
  pthread_sigmask(SIG_BLOCK, &signals, nullptr);
  return signals;
}

void prepare_process() {
  std::signal(SIGPIPE, SIG_IGN);
  rlimit files{};
  if (getrlimit(RLIMIT_NOFILE, &files) == 0) {
    files.rlim_cur = files.rlim_max;
    setrlimit(RLIMIT_NOFILE, &files);
  }
  // By default, malloc returns gRPC's read buffers to the kernel and faults them in for each frame.
  mallopt(M_MMAP_THRESHOLD, 4 << 20);
  mallopt(M_TRIM_THRESHOLD, 32 << 20);
  // Each arena keeps its own high-water mark, so with one for each thread memory creeps up for
  // hours.
  mallopt(M_ARENA_MAX, 2);
}

/// While it waits, it returns malloc's free pages to the kernel, which malloc itself would not.
void await_stop(const sigset_t& stop_signals) {
  const timespec period{.tv_sec = 5};
  while (sigtimedwait(&stop_signals, nullptr, &period) < 0) malloc_trim(0);
}

int serve(const Config& config, const sigset_t& stop_signals) {
  std::atomic<bool> device_lost = false;
  const Server server(config, [&] {
    device_lost = true;
    kill(getpid(), SIGTERM);
  });

  log::info("pillarize-server " PILLARIZE_SERVER_VERSION " is ready on " + describe(config.device) +
            " with " + std::to_string(server.engine().config().workers) + " workers");
  for (const std::string& address : server.addresses()) {
    std::cout << "listening on " << address << '\n';
  }
  if (!config.metrics.empty()) std::cout << "metrics on " << server.metrics_address() << '\n';
  std::cout.flush();

  await_stop(stop_signals);
  log::info("stopping");
  return device_lost ? 1 : 0;
}

}  // namespace
}  // namespace pillarize::server

int main(int argc, char** argv) {
  using namespace pillarize::server;
  const sigset_t stop_signals = block_stop_signals();
  prepare_process();
  try {
    const auto options = read_options(argc, argv);
    if (const int* status = std::get_if<int>(&options)) return *status;
    return serve(std::get<Config>(options), stop_signals);
  } catch (const pillarize::InvalidArgument& error) {
    log::fatal(error.what());
    return 2;
  } catch (const std::exception& error) {
    log::fatal(error.what());
    return 1;
  }
}
