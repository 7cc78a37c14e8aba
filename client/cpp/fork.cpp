#include "client/cpp/fork.hpp"

#include <pthread.h>

#include <atomic>

#include "pillarize/service_error.hpp"

namespace pillarize::sdk {
namespace {

std::atomic<bool> entered = false;
std::atomic<bool> is_child = false;
std::atomic<std::uint64_t> forks = 0;

[[maybe_unused]] const int handlers =
    pthread_atfork([] { ++forks; }, nullptr, [] { is_child = entered.load(); });

}  // namespace

void enter() {
  if (is_child) {
    throw UsedAfterFork(
        "this process was forked after its parent had called a pillarize server, and gRPC does not "
        "survive a fork. Start workers with the \"spawn\" or \"forkserver\" method, or make no "
        "call "
        "before forking");
  }
  entered = true;
}

bool forked() { return is_child; }

std::uint64_t fork_count() { return forks; }

}  // namespace pillarize::sdk
