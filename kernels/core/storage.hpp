#pragma once

#include <cstddef>

#include "core/batch.hpp"
#include "core/plan.hpp"
#include "pillarize/memory.hpp"
#include "pillarize/voxelizer.hpp"

// The memory of a result.

namespace pillarize {

/// Throws InvalidArgument if a result of this extent is too large to address.
void check_addressable(const Plan& plan, const Extent& extent);

/// The largest result that a batch can give, checked.
Extent largest_extent(const Plan& plan, const Batch& batch);

/// The size of one block that holds all the tensors of an outline.
std::size_t block_bytes(const Result& outline);

/// A result without stats. Its int32 tensors share a block of `index_allocator`, and each other
/// has its own from `allocator`. Without `index_allocator`, all share one block.
Result allocate(const Plan& plan, const Extent& extent, Device device, const Allocator& allocator,
                const Allocator& index_allocator);

/// Where the caller's options say, or else in the pool.
Result allocate(const Plan& plan, const Extent& extent, Device device, const CallOptions& options,
                const Pool& pool);

/// The tensors as a back end writes them, with no place for stats.
Buffers buffers_of(const Result& result);

}  // namespace pillarize
