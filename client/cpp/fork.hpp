#pragma once

#include <memory>
#include <utility>

#include "pillarize/fork.hpp"
#include "pillarize/memory.hpp"

/// A forked child has its parent's locks, sockets and CUDA context, but none of its threads.
namespace pillarize::sdk {

/// Entered before any use of a connection. Never destroyed, since results may outlive main().
inline ForkGuard& grpc_guard() {
  static ForkGuard& guard = *new ForkGuard(
      "this process was forked after its parent had called a pillarize server, and gRPC does not "
      "survive a fork. Start workers with the \"spawn\" or \"forkserver\" method, or make no "
      "call before forking");
  return guard;
}

/// As std::make_shared, but a child that has inherited gRPC never destroys the object.
template <typename T, typename... Arguments>
std::shared_ptr<T> make_fork_safe(Arguments&&... arguments) {
  return {new T(std::forward<Arguments>(arguments)...), [](T* object) {
            if (!grpc_guard().inherited()) delete object;
          }};
}

/// The same memory, which a forked child drops without touching the pool that it came from.
inline Block fork_safe(Block block) {
  const auto held = make_fork_safe<Block>(std::move(block));
  return {held, held->get()};
}

}  // namespace pillarize::sdk
