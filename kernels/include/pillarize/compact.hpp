#pragma once

#include <cstddef>
#include <functional>

#include "pillarize/memory.hpp"
#include "pillarize/result.hpp"
#include "pillarize/spec.hpp"

namespace pillarize {

/// Calls `work` on parts that together make up `bytes`, on any threads, and waits for them.
using Spreader = std::function<void(
    std::size_t bytes, const std::function<void(std::size_t offset, std::size_t size)>& work)>;

/// Restores, on the CPU, the very result that a call without CallOptions::compact gives.
///
/// A compact result has no unused rows, even if the shape is fixed, and its point map counts rows
/// accordingly. Its `voxels` is [kept points, fields] float32, pillar after pillar; in the mean and
/// dynamic layouts, which have no slots to pad, `voxels` is as usual.
///
/// `compact` may come from anywhere: it passes check_result() first. Each tensor's `data` must hold
/// what its shape says, aligned for its type. The result shares no memory with it.
///
/// The allocator supplies the block for `voxels`. `spread` may share out the writing of it.
Result expand(const ResolvedSpec& spec, const Result& compact, const Allocator& allocator,
              const Spreader& spread = {});

}  // namespace pillarize
