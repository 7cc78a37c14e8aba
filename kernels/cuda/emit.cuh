#pragma once

#include "cuda/block.cuh"
#include "cuda/row.cuh"
#include "cuda/table.cuh"

// Step 4. A team of lanes as wide as the pillar needs takes each one.

namespace pillarize::cuda {

inline constexpr std::uint32_t no_slot = ~0U;

/// What a warp does in one turn: as many pillars of one class as it has teams.
struct Turn {
  std::uint32_t width;
  Pillar pillar;
};

__device__ __forceinline__ Turn take_turn(const Launch& launch, const Shared& shared,
                                          std::uint32_t turn) {
  const bool passed = lane() < size_classes - 1 && turn >= shared.turn_starts[lane() + 1];
  const std::uint32_t size_class = __popc(__ballot_sync(all_lanes, passed));
  const std::uint32_t index = shared.class_starts[size_class] +
                              ((turn - shared.turn_starts[size_class]) << size_class) +
                              (lane() >> (5 - size_class));
  const bool exists = index < shared.class_starts[size_class + 1];
  return {32U >> size_class, exists ? launch.pillars[index] : Pillar{-1, no_slot, 0, 0, 0}};
}

template <std::uint32_t known_fields>
__device__ __forceinline__ void emit_pillars(const Launch& launch, const Shared& shared,
                                             std::byte* block_space) {
  std::byte* space = block_space + warp() * launch.emit_space.bytes;
  const std::uint32_t turns = shared.turn_starts[size_classes];
  // Wide teams have the longest turns. They come first, and are dealt to all blocks in turn.
  std::uint32_t turn = warp() * gridDim.x + blockIdx.x;
  // Every other round goes backwards, so the warps that began with the least get the next.
  const std::uint32_t all_warps = gridDim.x * warps();
  std::uint32_t stride = 2 * turn + 1;
  if (turn >= turns) return;
  Turn next = take_turn(launch, shared, turn);
  do {
    const auto [width, pillar] = next;
    const Team team{width, lane() & (width - 1), lane() & -width};
    const Group group =
        team.member < pillar.groups ? launch.groups[pillar.segment + team.member] : Group{};
    const std::uint64_t key = pillar.row >= 0 ? key_in(launch, pillar.slot) : 0;
    stride = 2 * all_warps - stride;
    turn += stride;
    if (turn < turns) next = take_turn(launch, shared, turn);

    const Cell cell = launch.grid.cell(key);
    if (team.member == 0 && pillar.row >= 0) {
      const std::uint32_t frame = launch.first_frame + (key >> launch.grid.key_bits);
      reinterpret_cast<uint4*>(launch.coords)[pillar.row] = {frame, cell.z, cell.y, cell.x};
    }
    if (launch.format.rows != Rows::none) {
      RowWriter<known_fields>(launch, team, pillar, space).write(group, cell);
    }
    __syncwarp();
    if (team.member == 0 && pillar.slot != no_slot) empty_slot(launch, pillar.slot);
  } while (turn < turns);
}

}  // namespace pillarize::cuda
