#pragma once

#include <cstddef>

#include "pillarize/memory.hpp"
#include "pillarize/result.hpp"
#include "pillarize/spec.hpp"

namespace pillarize {

/// Restores, on the CPU, the very result that a call without CallOptions::compact gives.
///
/// A compact result has no unused rows, even if the shape is fixed, and its point map counts rows
/// accordingly. Its `voxels` is [kept points, fields] float32, pillar after pillar; in the mean and
/// dynamic layouts, which have no slots to pad, `voxels` is as usual.
///
/// `compact` may come from anywhere: types, shapes, counts and indices are checked against `spec`
/// first, and a mismatch is an InvalidArgument. Each tensor's `data` must hold what its shape says,
/// aligned for its type. The result shares no memory with it.
///
/// The allocator supplies the block for `voxels`. With `zeroed`, that holds only zeros, so padding
/// need not be written.
Result expand(const ResolvedSpec& spec, const Result& compact, const Allocator& allocator,
              bool zeroed = false);

}  // namespace pillarize
