#include "pillarize/fork.hpp"

#include <pthread.h>

#include "pillarize/service_error.hpp"

namespace pillarize {
namespace {

std::atomic<int> depth = 0;
[[maybe_unused]] const int handlers = pthread_atfork(nullptr, nullptr, [] { ++depth; });

}  // namespace

int fork_depth() { return depth; }

bool ForkGuard::inherited() const { return started_at_ >= 0 && started_at_ != depth; }

void ForkGuard::check() const {
  if (inherited()) throw UsedAfterFork(message_);
}

void ForkGuard::enter() {
  check();
  started_at_ = depth.load();
}

}  // namespace pillarize
