#pragma once

#include <cstddef>
#include <functional>

#include "pillarize/memory.hpp"
#include "pillarize/outline.hpp"
#include "pillarize/result.hpp"
#include "pillarize/spec.hpp"

namespace pillarize {

/// Calls `work` on parts that together make up `bytes`, on any threads, and waits for them.
using Spreader = std::function<void(
    std::size_t bytes, const std::function<void(std::size_t offset, std::size_t size)>& work)>;

/// Restores, on the CPU, the very result that a call without CallOptions::compact gives.
///
/// A compact result has no canvas and no unused rows, even if the shape is fixed, and its point map
/// counts rows accordingly. A `voxels` that would be padded is [kept points, fields] float32,
/// pillar after pillar. Every other tensor is as usual.
///
/// `compact` may come from anywhere: it passes check_result() first. Each tensor's `data` must hold
/// what its shape says, aligned for its type. The result shares no memory with it.
///
/// The allocator supplies the blocks of all but the int32 tensors. `spread` may share out the
/// writing. `outputs` are those of the result to be restored.
Result expand(const ResolvedSpec& spec, const Result& compact, const Allocator& allocator,
              const Spreader& spread = {}, const Outputs& outputs = {});

}  // namespace pillarize
