#pragma once

#include <cstddef>
#include <functional>

namespace pillarize::transport {

/// The cores that this thread may run on.
int cores();

/// Runs `work` on parts that together make up `bytes`, for copies that one core cannot make at the
/// memory's speed. With four cores or more, up to four background threads help the caller, which
/// never waits for one that has not started. Rethrows what a part threw.
void spread(std::size_t bytes,
            const std::function<void(std::size_t offset, std::size_t size)>& work);

/// A memcpy to an address aligned to 16, past the caches where the processor can. A GPU reads such
/// bytes much faster than ones that it must fetch from several cores' caches.
void copy_uncached(std::byte* to, const std::byte* from, std::size_t size);

}  // namespace pillarize::transport
