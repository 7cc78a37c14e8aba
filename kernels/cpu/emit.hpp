#pragma once

#include <cstddef>
#include <cstdint>

#include "core/plan.hpp"
#include "cpu/groups.hpp"
#include "cpu/scratch.hpp"
#include "pillarize/voxelizer.hpp"

namespace pillarize::cpu {

inline std::size_t rows_of(const Format& format, const Groups& groups) {
  return format.fixed_shape ? format.max_pillars : groups.pillars;
}

/// Where a frame's part of the result starts.
struct Destination {
  const Buffers& buffers;
  std::size_t first_row = 0;
  std::size_t first_kept = 0;

  /// Moves on to the frame after this one.
  void skip(const Format& format, const Groups& groups) {
    first_row += rows_of(format, groups);
    first_kept += groups.stats.kept;
  }
};

/// Writes grouped points as tensors. It never reads what it has written, so a result may lie in
/// memory that another process can change. One thread uses it at a time.
class Emitter {
 public:
  /// Writes that many rows of `voxels`: one for each pillar, and then zeros unless it is packed.
  void write_voxels(const Plan& plan, const Groups& groups, const Destination& to,
                    std::size_t rows);

  /// Writes each pillar's points as float32 channels, from its row of `starts` on, with no padding.
  void write_floats(const Plan& plan, const Groups& groups, const std::uint32_t* starts,
                    float* rows);

  [[nodiscard]] std::size_t bytes() const { return per_pillar_.bytes() + starts_.bytes(); }

 private:
  Scratch<float> per_pillar_;
  Scratch<std::uint32_t> starts_;
};

void write_coords(Grid grid, std::uint32_t frame, const Groups& groups, std::int32_t* coords);

/// Writes the frame's coords and counts, those of unused rows too.
void write_rows(const Plan& plan, std::uint32_t frame, const Groups& groups, const Destination& to);

}  // namespace pillarize::cpu
