#pragma once

#include "cuda/launch.hpp"
#include "cuda/warp.cuh"

// Puts a pillar's points in input order. Its groups lie in the order in which they arrived, but no
// two share a tile, and the points of each are in order already.

namespace pillarize::cuda {

/// The lanes that emit one pillar together.
struct Team {
  std::uint32_t width;
  /// This lane's place in the team, and the team's first lane.
  std::uint32_t member, first_lane;
};

/// Calls `visit` on this lane's share of the groups, with many loads in flight. It also gets
/// fillers, whose tile is past all others.
template <typename Visit>
__device__ __forceinline__ void for_each_group(const Group* groups, std::uint32_t count,
                                               Visit visit) {
  constexpr std::uint32_t depth = 8;
#pragma unroll 1
  for (std::uint32_t first = 0; first < count; first += 32 * depth) {
    Group loaded[depth];
#pragma unroll
    for (std::uint32_t i = 0; i < depth; ++i) {
      const std::uint32_t index = first + 32 * i + lane();
      loaded[i] = index < count ? groups[index] : Group{~0U, 0};
    }
#pragma unroll
    for (std::uint32_t i = 0; i < depth; ++i) {
      if (i % 2 == 0 && first + 32 * i >= count) break;
      visit(loaded[i]);
    }
  }
}

/// Gives each lane of the warp one of the 32 earliest groups from a tile on, out of any number.
/// Tiles are marked in a bitmap, a window at a time, and the bits below a group's own are its rank.
__device__ __forceinline__ Group earliest_groups(const Group* groups, std::uint32_t count,
                                                 std::uint32_t window, OrderSpace& space) {
  static_assert(OrderSpace::window_tiles == 32 * 8 * 32);
  auto* words = reinterpret_cast<uint4*>(space.bitmap) + 2 * lane();
  space.earliest[lane()] = {};
  for (std::uint32_t taken = 0;;) {
    words[0] = words[1] = uint4{};
    __syncwarp();
    std::uint32_t later = ~0U;
    for_each_group(groups, count, [&](Group group) {
      const std::uint32_t bit = group.tile - window;
      if (bit < OrderSpace::window_tiles) atomicOr(&space.bitmap[bit / 32], 1U << bit % 32);
      if (group.tile >= window + OrderSpace::window_tiles) later = min(later, group.tile);
    });
    __syncwarp();

    const uint4 a = words[0];
    const uint4 b = words[1];
    const std::uint32_t ours[] = {a.x, a.y, a.z, a.w, b.x, b.y, b.z, b.w};
    std::uint32_t marked = 0;
    for (const std::uint32_t word : ours) marked += __popc(word);
    std::uint32_t rank = taken + sum_below(marked);
    std::uint32_t wanted_words = 0;
#pragma unroll
    for (std::uint32_t i = 0; i < 8; ++i) {
      space.ranks[8 * lane() + i] = rank;
      wanted_words += rank < 32;
      rank += __popc(ours[i]);
    }
    taken = __shfl_sync(all_lanes, rank, 31);
    const std::uint32_t wanted_bits = 32 * warp_sum(wanted_words);
    __syncwarp();

    for_each_group(groups, count, [&](Group group) {
      const std::uint32_t bit = group.tile - window;
      if (bit >= wanted_bits) return;
      const std::uint32_t place =
          space.ranks[bit / 32] + __popc(space.bitmap[bit / 32] & ((1U << bit % 32) - 1));
      if (place < 32) space.earliest[place] = group;
    });
    __syncwarp();
    if (taken >= 32 || (window = warp_min(later)) == ~0U) return space.earliest[lane()];
  }
}

/// A member's point, and the lowest number that the point after it can have.
struct Pick {
  std::uint32_t point, after;
};

/// Gives the members of each team the points of their `count` groups, from `from` on, in order.
/// What a member past the last point gets is meaningless. The whole warp calls this.
__device__ __forceinline__ Pick pick_point(const Team& team, Group group, std::uint32_t count,
                                           std::uint32_t from, OrderSpace& space) {
  if (group.tile <= from / 32) group.lanes &= group.tile == from / 32 ? all_lanes << from % 32 : 0;
  space.heads[lane()] = {};

  // Each group counts the points of those before it, which is the slot of its own first point.
  const std::uint32_t ours = group.tile << 6U | __popc(group.lanes);
  const std::uint32_t holders = __ballot_sync(all_lanes, team.member < count);
  const std::uint32_t captains = __ballot_sync(all_lanes, team.member == 0);
  std::uint32_t slot = 0;
#pragma unroll 1
  for (std::uint32_t k = 0; k < team.width && (holders >> k & captains) != 0; k += 4) {
#pragma unroll
    for (std::uint32_t i = 0; i < 4; ++i) {
      const std::uint32_t other = __shfl_sync(all_lanes, ours, k + i, team.width);
      if (other < ours && i < team.width) slot += other % 64;
    }
  }
  __syncwarp();
  if (group.lanes != 0 && slot < team.width) space.heads[team.first_lane + slot] = group;
  __syncwarp();

  // Each member belongs to the last group that starts at or before it.
  group = space.heads[lane()];
  const std::uint32_t starts = __ballot_sync(all_lanes, group.lanes != 0);
  const std::uint32_t behind = __clz(starts << (31 - lane()));
  const std::uint32_t tile = __shfl_sync(all_lanes, group.tile, lane() - behind);
  const std::uint32_t lanes = __shfl_sync(all_lanes, group.lanes, lane() - behind);
  __syncwarp();
  const std::uint32_t bit = nth_set_bit(lanes, behind);
  return {tile * 32 + bit, tile * 32 + (lanes >> bit == 1 ? 32 : bit + 1)};
}

}  // namespace pillarize::cuda
