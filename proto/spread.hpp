#pragma once

#include <cstddef>
#include <functional>

namespace pillarize::wire {

/// The cores that this thread may run on.
int cores();

/// Does `work` on parts that together make up `bytes`, such as those of a copy, which one core
/// cannot do at the memory's speed. On four cores or more, up to four threads that the process
/// keeps take parts as they wake, so none is waited for that has not begun. Throws what a part
/// threw.
void spread(std::size_t bytes,
            const std::function<void(std::size_t offset, std::size_t size)>& work);

}  // namespace pillarize::wire
