#pragma once

#include "core/portable.hpp"
#include "reduce/pass.hpp"

/// The passes of pillar_sum(), pillar_max() and pillar_broadcast().
namespace pillarize::reduce {

struct PlainPass : Pass {
  PILLARIZE_PORTABLE std::uint32_t start(std::uint32_t channel) const { return channel; }
};

template <typename T>
struct Sum : PlainPass {
  const T* rows;
  T* out;
  bool mean;

  template <typename Team>
  PILLARIZE_PORTABLE void visit(std::uint32_t channel, std::uint32_t pillar, const Team& team,
                                float* /*sums*/) const {
    // Sharing the rows would change the order of the additions.
    if (team.rank() != 0) return;
    const RowRange range = pillars[pillar];
    T sum = 0;
    for_share(
        Alone{}, range.size, [&](std::uint32_t i) { return rows[at(range.begin + i, channel)]; },
        [&](std::uint32_t /*i*/, T value) { sum += value; });
    out[at(pillar, channel)] = mean && range.size != 0 ? sum / static_cast<T>(range.size) : sum;
  }
};

template <typename T>
struct Max : PlainPass {
  const T* rows;
  T* out;
  std::int32_t* winners;

  template <typename Team>
  PILLARIZE_PORTABLE void visit(std::uint32_t channel, std::uint32_t pillar, const Team& team,
                                float* /*sums*/) const {
    const RowRange range = pillars[pillar];
    Maximum<T> best =
        range.size == 0 ? Maximum<T>{0, pillars.rows} : Maximum<T>{-INFINITY, range.begin};
    for_share(
        team, range.size, [&](std::uint32_t i) { return rows[at(range.begin + i, channel)]; },
        [&](std::uint32_t i, T value) { best.offer(value, range.begin + i); });
    best = team.combine(best, Greater{});
    if (team.rank() != 0) return;
    out[at(pillar, channel)] = best.value;
    winners[at(pillar, channel)] = best.row;
  }
};

template <typename T>
struct Broadcast : PlainPass {
  const T* values;
  T* out;

  template <typename Team>
  PILLARIZE_PORTABLE void visit(std::uint32_t channel, std::uint32_t pillar, const Team& team,
                                float* /*sums*/) const {
    const RowRange range = pillars[pillar];
    const T value = values[at(pillar, channel)];
    for (std::uint32_t i = team.rank(); i < range.size; i += Team::size) {
      out[at(range.begin + i, channel)] = value;
    }
  }
};

}  // namespace pillarize::reduce
