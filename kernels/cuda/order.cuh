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

/// The group without its points before `from`.
__device__ __forceinline__ Group from_point(Group group, std::uint32_t from) {
  if (group.tile <= from / 32) group.lanes &= group.tile == from / 32 ? all_lanes << from % 32 : 0;
  return group;
}

/// Gives each lane of the warp one of the 32 earliest groups, out of any number. Tiles are marked
/// in a bitmap, a window at a time, and the bits below a group's own are its rank.
__device__ __noinline__ Group earliest_groups(const Group* groups, std::uint32_t count,
                                              std::uint32_t from, OrderSpace& space) {
  constexpr std::uint32_t lane_words = OrderSpace::window_tiles / 32 / 32;
  constexpr std::uint32_t none = ~0U;
  static_assert(lane_words == 8);
  auto* words = reinterpret_cast<uint4*>(space.bitmap + lane() * lane_words);
  space.earliest[lane()] = {};
  std::uint32_t taken = 0;

  for (std::uint32_t window = from / 32; taken < 32 && window != none;) {
    words[0] = words[1] = uint4{};
    __syncwarp();
    std::uint32_t later = none;
#pragma unroll 8
    for (std::uint32_t i = lane(); i < count; i += 32) {
      const Group group = from_point(groups[i], from);
      const std::uint32_t bit = group.tile - window;
      if (group.lanes != 0 && bit < OrderSpace::window_tiles) {
        atomicOr(&space.bitmap[bit / 32], 1U << bit % 32);
      } else if (group.tile > window) {
        later = min(later, group.tile);
      }
    }
    __syncwarp();

    const auto bits_in = [](uint4 w) {
      return __popc(w.x) + __popc(w.y) + __popc(w.z) + __popc(w.w);
    };
    const std::uint32_t marked = bits_in(words[0]) + bits_in(words[1]);
    const std::uint32_t below = taken + sum_below(marked);
    space.ranks[lane()] = below;
    taken = __shfl_sync(all_lanes, below + marked, 31);
    const std::uint32_t wanted_bits =
        __popc(__ballot_sync(all_lanes, below < 32)) * 32 * lane_words;
    __syncwarp();
#pragma unroll 4
    for (std::uint32_t i = lane(); i < count; i += 32) {
      const Group group = from_point(groups[i], from);
      const std::uint32_t bit = group.tile - window;
      if (group.lanes == 0 || bit >= wanted_bits) continue;
      const std::uint32_t word = bit / 32;
      std::uint32_t rank = space.ranks[word / lane_words];
      rank += __popc(space.bitmap[word] & ((1U << bit % 32) - 1));
#pragma unroll 1
      for (std::uint32_t w = word - word % lane_words; w < word; ++w)
        rank += __popc(space.bitmap[w]);
      if (rank < 32) space.earliest[rank] = group;
    }
    window = taken < 32 ? warp_min(later) : none;
    __syncwarp();
  }
  return space.earliest[lane()];
}

/// Gives the members of each team their pillar's points from `from` on, in order. What a member
/// past the last point gets is meaningless. The whole warp calls this.
__device__ __forceinline__ std::uint32_t next_points(const Team& team, const Group* groups,
                                                     std::uint32_t count, std::uint32_t from,
                                                     OrderSpace& space) {
  // Only a team of the whole warp can have more groups than lanes.
  Group group{};
  if (count > 32) {
    group = earliest_groups(groups, count, from, space);
  } else if (team.member < count) {
    group = from_point(groups[team.member], from);
  }

  // Each group counts the points of those before it.
  const std::uint32_t ours = group.tile << 6U | __popc(group.lanes);
  const std::uint32_t holders = __ballot_sync(all_lanes, team.member < count);
  const std::uint32_t captains = __ballot_sync(all_lanes, team.member == 0);
  std::uint32_t slot = 0;
  for (std::uint32_t k = 0; k < team.width && (holders >> k & captains) != 0; k += 2) {
    const std::uint32_t a = __shfl_sync(all_lanes, ours, k, team.width);
    const std::uint32_t b = __shfl_sync(all_lanes, ours, k + 1, team.width);
    slot += (a < ours ? a % 64 : 0) + (b < ours ? b % 64 : 0);
  }

  for (std::uint32_t lanes = group.lanes; lanes != 0 && slot < team.width; lanes &= lanes - 1) {
    space.points[team.first_lane + slot++] = group.tile * 32 + __ffs(lanes) - 1;
  }
  __syncwarp();
  const std::uint32_t point = space.points[lane()];
  __syncwarp();
  return point;
}

}  // namespace pillarize::cuda
