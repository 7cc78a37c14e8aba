#pragma once

#include <cstddef>
#include <cstdint>

#include "core/plan.hpp"
#include "cpu/groups.hpp"
#include "cpu/scratch.hpp"
#include "pillarize/voxelizer.hpp"

namespace pillarize::cpu {

/// Where a frame's part of the result starts.
struct Destination {
  const Buffers& buffers;
  std::size_t first_row = 0;
  std::size_t first_kept = 0;
  /// Whether the buffers hold only zeros, so that padding need not be written.
  bool zeroed = false;

  /// Moves on to the frame after this one.
  void skip(const Format& format, const Groups& groups) {
    first_row += format.fixed_shape ? format.max_pillars : groups.pillars;
    first_kept += groups.stats.kept;
  }
};

/// Writes grouped points as tensors. It never reads what it has written, so a result may lie in
/// memory that another process can change. One thread uses it at a time.
class Emitter {
 public:
  /// Writes the frame's rows of `voxels`, but for unused ones.
  void write_voxels(const Plan& plan, const Groups& groups, const Destination& to);

  [[nodiscard]] std::size_t bytes() const { return per_pillar_.bytes() + offsets_.bytes(); }

 private:
  Scratch<float> per_pillar_;
  Scratch<std::uint32_t> offsets_;
};

/// Writes the frame's coords and counts, and any unused rows.
void write_rows(const Plan& plan, std::uint32_t frame, const Groups& groups, const Destination& to);

}  // namespace pillarize::cpu
