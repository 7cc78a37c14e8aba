#pragma once

#include <cmath>

#include "core/portable.hpp"
#include "reduce/pass.hpp"

/// The passes of a TrainingLayer. With z for the linear map's output in one channel:
///
///   x = (z - mean) / deviation          y = relu(gamma * x + beta)
///   dz = gamma / deviation * (dy - mean of dy - x * mean of (dy * x))
///
/// Each pass works z and y out again, which is cheaper than storing them. `Width` is the number
/// of the linear map's inputs, or 0 if the rows are its outputs.
namespace pillarize::reduce {

/// Where a pillar's maximum is 0, the ReLU lets no gradient through.
inline constexpr std::uint32_t no_winner = ~0U;

/// Fused only on a GPU: an x86 build for every processor would call a function for it.
PILLARIZE_PORTABLE float multiply_add(float a, float b, float c) {
#ifdef __CUDA_ARCH__
  return fmaf(a, b, c);
#else
  return a * b + c;
#endif
}

/// A checked TrainingLayer. `pillars.rows` leaves out the padding rows.
struct Layer : Pass {
  const float* rows;
  const float* weights;
  const float* shared;
  const float* gamma;
  const float* beta;
  double* moments;
  std::uint32_t max_points;
  float epsilon;

  PILLARIZE_PORTABLE std::uint32_t all_rows() const {
    return pillars.rows + (max_points == 0 ? 0 : pillars.count);
  }
};

/// One row, as one channel reads it.
template <std::uint32_t Width>
struct Slot {
  float inputs[Width == 0 ? 1 : Width];
  /// Read along with the inputs from a tensor of S rows, or 0.
  float beside;
};

/// One channel of the linear map.
template <std::uint32_t Width>
struct Column {
  std::uint32_t channel;
  float weights[Width == 0 ? 1 : Width];

  PILLARIZE_PORTABLE Column(const Layer& layer, std::uint32_t of) : channel(of) {
    for (std::uint32_t k = 0; k != Width; ++k) weights[k] = layer.weights[channel * Width + k];
  }

  PILLARIZE_PORTABLE Slot<Width> load(const Layer& layer, std::uint32_t row,
                                      const float* beside) const {
    Slot<Width> slot{};
    if constexpr (Width == 0) {
      slot.inputs[0] = layer.rows[layer.at(row, channel)];
    } else if (row < layer.pillars.rows) {
      const float* inputs = layer.rows + std::size_t{row} * Width;
      for (std::uint32_t k = 0; k < Width; ++k) slot.inputs[k] = inputs[k];
    }
    if (beside) slot.beside = beside[layer.at(row, channel)];
    return slot;
  }

  PILLARIZE_PORTABLE float shared(const Layer& layer, std::uint32_t pillar) const {
    return Width == 0 && layer.shared ? layer.shared[layer.at(pillar, channel)] : 0;
  }

  PILLARIZE_PORTABLE float apply(const Slot<Width>& slot, float shared) const {
    float z = Width == 0 ? slot.inputs[0] + shared : 0;
    for (std::uint32_t k = 0; k != Width; ++k) z = multiply_add(weights[k], slot.inputs[k], z);
    return z;
  }

  /// Calls `use(row, slots, z, slot)` for a member's share of a pillar's rows, with the padding row
  /// last. `slots` is how many slots the row counts for: 0 for the padding of a full pillar.
  template <typename Team, typename Use>
  PILLARIZE_PORTABLE void for_rows(const Layer& layer, std::uint32_t pillar, const Team& team,
                                   const float* beside, Use use) const {
    const RowRange range = layer.pillars[pillar];
    const float common = shared(layer, pillar);
    const float empty = layer.max_points > range.size ? layer.max_points - range.size : 0;
    const auto row_of = [&](std::uint32_t i) {
      return i < range.size ? range.begin + i : layer.pillars.rows + pillar;
    };
    // Several rows of inputs would take the registers of other warps.
    for_share<Width == 0 ? 4 : 1>(
        team, range.size + (layer.max_points != 0),
        [&](std::uint32_t i) { return load(layer, row_of(i), beside); },
        [&](std::uint32_t i, const Slot<Width>& slot) {
          use(row_of(i), i < range.size ? 1.0F : empty, apply(slot, common), slot);
        });
  }
};

/// The same, and its BatchNorm.
template <std::uint32_t Width>
struct NormalizedColumn : Column<Width> {
  float gamma, beta;
  float mean = 0, variance = 0, inverse_deviation = 1;
  /// The share of one slot in a mean, or 0 if nothing is normalized.
  float share = 0;

  PILLARIZE_PORTABLE NormalizedColumn(const Layer& layer, std::uint32_t of)
      : Column<Width>(layer, of), gamma(layer.gamma[of]), beta(layer.beta[of]) {
    if (!layer.moments || layer.moments[of] == 0) return;
    const double one = 1 / layer.moments[of];
    const double first = layer.moments[layer.at(1, of)] * one;
    const double spread = layer.moments[layer.at(2, of)] * one - first * first;
    share = one;
    mean = first;
    variance = spread < 0 ? 0 : spread;
    inverse_deviation = 1 / sqrtf(variance + layer.epsilon);
  }

  PILLARIZE_PORTABLE float normalize(float z) const { return (z - mean) * inverse_deviation; }

  /// A NaN stays one, so that a loss shows it.
  PILLARIZE_PORTABLE float activate(float x, float slots) const {
    const float y = multiply_add(gamma, x, beta);
    return y <= 0 || slots == 0 ? 0 : y;
  }
};

template <std::uint32_t Width>
struct Measure : Layer {
  static constexpr std::uint32_t sum_count = 3;

  PILLARIZE_PORTABLE Column<Width> start(std::uint32_t channel) const { return {*this, channel}; }

  template <typename Team>
  PILLARIZE_PORTABLE void visit(const Column<Width>& column, std::uint32_t pillar, const Team& team,
                                float* sums) const {
    column.for_rows(*this, pillar, team, nullptr,
                    [&](std::uint32_t /*row*/, float slots, float z, const Slot<Width>& /*slot*/) {
                      sums[0] += slots;
                      sums[1] += slots * z;
                      sums[2] = multiply_add(slots * z, z, sums[2]);
                    });
  }

  PILLARIZE_PORTABLE void finish(std::uint32_t sum, std::uint32_t channel, double total) const {
    moments[at(sum, channel)] = total;
  }
};

template <std::uint32_t Width>
struct NormalizedLayer : Layer {
  PILLARIZE_PORTABLE NormalizedColumn<Width> start(std::uint32_t channel) const {
    return {*this, channel};
  }
};

template <std::uint32_t Width>
struct PoolRows : NormalizedLayer<Width> {
  float* pooled;
  std::int32_t* winners;
  float* activations;
  float* statistics;
  float momentum;

  template <typename Team>
  PILLARIZE_PORTABLE void visit(const NormalizedColumn<Width>& column, std::uint32_t pillar,
                                const Team& team, float* /*sums*/) const {
    Maximum<float> best{0, no_winner};
    column.for_rows(*this, pillar, team, nullptr,
                    [&](std::uint32_t row, float slots, float z, const Slot<Width>& /*slot*/) {
                      const float y = column.activate(column.normalize(z), slots);
                      best.offer(y, row);
                      if (activations) activations[this->at(row, column.channel)] = y;
                    });
    best = team.combine(best, Greater{});
    if (team.rank() != 0) return;
    pooled[this->at(pillar, column.channel)] = best.value;
    winners[this->at(pillar, column.channel)] = best.row;
  }

  PILLARIZE_PORTABLE void once(std::uint32_t channel) const {
    if (!this->moments) return;
    const NormalizedColumn<Width> column = this->start(channel);
    const bool enough = this->moments[channel] > 1;
    statistics[this->at(0, channel)] = enough ? column.mean : 0;
    statistics[this->at(1, channel)] = enough ? column.variance / (1 - column.share) : 0;
    statistics[this->at(2, channel)] = enough ? momentum : 0;
  }
};

template <std::uint32_t Width>
struct Backward : NormalizedLayer<Width> {
  const std::int32_t* winners;
  const float* pooled_gradient;
  const float* activations_gradient;
  /// The sums of dy * x and of dy.
  float* totals;

  /// Calls `use(row, slots, x, dy, slot)`, where dy is the gradient before the ReLU.
  template <typename Team, typename Use>
  PILLARIZE_PORTABLE void for_gradients(const NormalizedColumn<Width>& column, std::uint32_t pillar,
                                        const Team& team, Use use) const {
    const std::uint32_t winner = winners[this->at(pillar, column.channel)];
    const float won = pooled_gradient[this->at(pillar, column.channel)];
    column.for_rows(*this, pillar, team, activations_gradient,
                    [&](std::uint32_t row, float slots, float z, const Slot<Width>& slot) {
                      const float x = column.normalize(z);
                      const float dy = slot.beside + (row == winner ? won : 0);
                      use(row, slots, x, column.activate(x, slots) == 0 ? 0 : dy, slot);
                    });
  }
};

template <std::uint32_t Width>
struct SumGradients : Backward<Width> {
  static constexpr std::uint32_t sum_count = 2;

  template <typename Team>
  PILLARIZE_PORTABLE void visit(const NormalizedColumn<Width>& column, std::uint32_t pillar,
                                const Team& team, float* sums) const {
    const auto add = [&](std::uint32_t /*row*/, float /*slots*/, float x, float dy,
                         const Slot<Width>& /*slot*/) {
      sums[0] = multiply_add(dy, x, sums[0]);
      sums[1] += dy;
    };
    if (this->activations_gradient) return this->for_gradients(column, pillar, team, add);

    // Only the winner has a gradient.
    const std::uint32_t row = this->winners[this->at(pillar, column.channel)];
    const float dy = this->pooled_gradient[this->at(pillar, column.channel)];
    const float common = column.shared(*this, pillar);
    if (team.rank() != 0 || row >= this->all_rows()) return;
    const Slot<Width> slot = column.load(*this, row, nullptr);
    add(row, 1, column.normalize(column.apply(slot, common)), dy, slot);
  }

  PILLARIZE_PORTABLE void finish(std::uint32_t sum, std::uint32_t channel, double total) const {
    this->totals[this->at(sum, channel)] = total;
  }
};

template <std::uint32_t Width>
struct Propagate : Backward<Width> {
  float* gradient;
  float* shared_gradient;

  static constexpr std::uint32_t sum_count = Width;

  template <typename Team>
  PILLARIZE_PORTABLE void visit(const NormalizedColumn<Width>& column, std::uint32_t pillar,
                                const Team& team, float* sums) const {
    const float scale = column.gamma * column.inverse_deviation;
    const float slope = this->totals[this->at(0, column.channel)] * column.share;
    const float offset = this->totals[this->at(1, column.channel)] * column.share;
    float in_pillar = 0;
    this->for_gradients(
        column, pillar, team,
        [&](std::uint32_t row, float slots, float x, float dy, const Slot<Width>& slot) {
          const float dz = scale * (dy - slots * multiply_add(slope, x, offset));
          if constexpr (Width != 0) {
            for (std::uint32_t k = 0; k < Width; ++k) {
              sums[k] = multiply_add(dz, slot.inputs[k], sums[k]);
            }
          } else {
            gradient[this->at(row, column.channel)] = dz;
            in_pillar += dz;
          }
        });
    if (Width != 0 || !shared_gradient) return;
    in_pillar = team.combine(in_pillar, Add{});
    if (team.rank() == 0) shared_gradient[this->at(pillar, column.channel)] = in_pillar;
  }

  PILLARIZE_PORTABLE void finish(std::uint32_t sum, std::uint32_t channel, double total) const {
    gradient[channel * Width + sum] = total;
  }
};

}  // namespace pillarize::reduce
