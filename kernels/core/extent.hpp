#pragma once

#include <cstddef>
#include <cstdint>

#include "core/batch.hpp"
#include "core/plan.hpp"
#include "pillarize/memory.hpp"
#include "pillarize/result.hpp"
#include "pillarize/voxelizer.hpp"

namespace pillarize {

/// The counts that decide the size of a result's tensors.
struct Extent {
  std::size_t frames = 0;
  std::size_t points = 0;
  std::size_t rows = 0;
  /// Kept points, which only the compact form depends on.
  std::size_t kept = 0;
};

/// Throws InvalidArgument if a result of this extent is too large to address.
void check_addressable(const Format& format, const Extent& extent);

/// The largest result that a batch can give, checked.
Extent largest_extent(const Plan& plan, const Batch& batch);

/// The extent of a result with these stats, from a batch of that many points.
Extent extent_of(const Format& format, std::span<const Stats> stats, std::size_t points);

std::size_t voxel_bytes(const Format& format, const Extent& extent);

/// The size of one block that holds all the tensors.
std::size_t block_bytes(const Format& format, const Extent& extent);

/// A result's memory. It has no place for stats.
struct Storage {
  Buffers buffers;
  /// What keeps `voxels` alive, and what keeps the other tensors.
  Block voxels, indices;
};

/// Asks `allocator` for `voxels` and then `index_allocator` for the rest, or the first for all in
/// one block if there is no second.
Storage allocate(const Format& format, const Extent& extent, const Allocator& allocator,
                 const Allocator& index_allocator);

/// Where the caller's options say, or else in two blocks of the pool.
Storage allocate(const Format& format, const Extent& extent, const CallOptions& options,
                 const Pool& pool);

/// Tensors of this extent in `storage`, which may be larger.
Result as_result(const Format& format, const Extent& extent, const Storage& storage, Device device);

}  // namespace pillarize
