#pragma once

#include <cmath>
#include <cstddef>
#include <cstdint>

#include "core/portable.hpp"
#include "pillarize/device.hpp"

/// A *pass* visits every pillar once for each channel, with the same code on host and device.
/// It has these members:
///
///   pillars, channels
///   start(channel)                      what a worker keeps while it is on that channel
///   visit(kept, pillar, team, sums)     a team's members share the pillar's rows
///   sum_count                           how many `sums` are added up over all the visits
///   finish(sum, channel, total)         takes each total
///   once(channel)                       optional
///
/// The sizes alone decide the order of every addition.
namespace pillarize::reduce {

struct RowRange {
  std::uint32_t begin, size;
};

struct Pillars {
  const std::int32_t* ends;
  std::uint32_t count;
  std::uint32_t rows;

  PILLARIZE_PORTABLE RowRange operator[](std::uint32_t pillar) const {
    const std::uint32_t end = at_most(ends[pillar], rows);
    const std::uint32_t begin = pillar == 0 ? 0 : at_most(ends[pillar - 1], end);
    return {begin, end - begin};
  }

  PILLARIZE_PORTABLE static std::uint32_t at_most(std::uint32_t value, std::uint32_t limit) {
    return value < limit ? value : limit;
  }
};

struct Pass {
  Pillars pillars;
  std::uint32_t channels;

  static constexpr std::uint32_t sum_count = 0;

  PILLARIZE_PORTABLE std::size_t at(std::uint32_t row, std::uint32_t channel) const {
    return std::size_t{row} * channels + channel;
  }
};

/// A team of one. On a GPU, a whole block is the team of a crowded pillar.
struct Alone {
  static constexpr std::uint32_t size = 1;

  PILLARIZE_PORTABLE std::uint32_t rank() const { return 0; }
  /// Gives every member the members' values, folded in order of rank.
  template <typename T, typename Fold>
  PILLARIZE_PORTABLE T combine(T own, Fold /*fold*/) const {
    return own;
  }
};

/// Calls `use(i, load(i))` for a member's share of the numbers below `count`, in order. A GPU
/// loads `ahead` rows before it uses any, so as not to wait for memory at each.
template <std::uint32_t ahead = 4, typename Team, typename Load, typename Use>
PILLARIZE_PORTABLE void for_share(const Team& team, std::uint32_t count, Load load, Use use) {
#ifdef __CUDA_ARCH__
  for (std::uint32_t first = team.rank() * ahead; first < count; first += Team::size * ahead) {
    decltype(load(0)) loaded[ahead];
#pragma unroll
    for (std::uint32_t i = 0; i < ahead; ++i) {
      if (first + i < count) loaded[i] = load(first + i);
    }
#pragma unroll
    for (std::uint32_t i = 0; i < ahead; ++i) {
      if (first + i < count) use(first + i, loaded[i]);
    }
  }
#else
  for (std::uint32_t i = team.rank(); i < count; i += Team::size) use(i, load(i));
#endif
}

struct Add {
  template <typename T>
  PILLARIZE_PORTABLE T operator()(T a, T b) const {
    return a + b;
  }
};

/// A running maximum, and the first row that has it.
template <typename T>
struct Maximum {
  T value;
  std::uint32_t row;

  PILLARIZE_PORTABLE void offer(T later, std::uint32_t its_row) {
    const bool wins = !(later <= value) && !std::isnan(value);
    value = wins ? later : value;
    row = wins ? its_row : row;
  }
};

struct Greater {
  template <typename T>
  PILLARIZE_PORTABLE Maximum<T> operator()(Maximum<T> a, Maximum<T> b) const {
    Maximum<T> first = a.row < b.row ? a : b;
    const Maximum<T> second = a.row < b.row ? b : a;
    first.offer(second.value, second.row);
    return first;
  }
};

/// Queues a pass on a GPU. `scratch` has TrainingLayer::scratch_rows floats a channel, if the pass
/// has sums.
template <typename AnyPass>
void launch(const AnyPass& pass, float* scratch, int device, Stream stream);

}  // namespace pillarize::reduce
