#pragma once

#include <cstdint>
#include <memory>
#include <utility>

#include "pillarize/memory.hpp"

/// A forked child has its parent's locks, sockets and CUDA context, but none of its threads.
namespace pillarize::sdk {

/// Comes before any use of a connection. Throws UsedAfterFork, with the remedy, if this process was
/// forked from one that had called it.
void enter();

/// Whether enter() would throw.
bool forked();

/// Rises whenever this process forks.
std::uint64_t fork_count();

/// As std::make_shared, but where forked() holds, the object is never destroyed.
template <typename T, typename... Arguments>
std::shared_ptr<T> make_fork_safe(Arguments&&... arguments) {
  return {new T(std::forward<Arguments>(arguments)...), [](T* object) {
            if (!forked()) delete object;
          }};
}

/// The same memory, which a forked child drops without touching the pool that it came from.
inline Block fork_safe(Block block) {
  const auto held = make_fork_safe<Block>(std::move(block));
  return {held, held->get()};
}

}  // namespace pillarize::sdk
