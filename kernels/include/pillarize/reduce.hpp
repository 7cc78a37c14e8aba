#pragma once

#include <cstdint>

#include "pillarize/device.hpp"
#include "pillarize/tensor.hpp"

/// Reductions over packed rows, for training. `ends` is [P] int32, the running sum of `num_points`:
/// pillar p has the rows from `ends[p - 1]` up to `ends[p]`. No row past a tensor's end is touched,
/// whatever `ends` holds.
///
/// The tensors of a call are on one device, and outputs are the caller's. On a GPU the work is only
/// queued. A call gives the same bytes on every run.
namespace pillarize {

/// Adds each pillar's `rows` ([N, C], float32 or float64) in order, into `out` ([P, C]). With
/// `mean`, it divides by their number. An empty pillar gives 0. Every device gives the same bytes.
void pillar_sum(const Tensor& rows, const Tensor& ends, bool mean, const Tensor& out,
                Stream stream = nullptr);

/// Each pillar's maximum, which a NaN wins, and the first row that has it in `winners` ([P, C]
/// int32). An empty pillar gives 0, and N for its winner.
void pillar_max(const Tensor& rows, const Tensor& ends, const Tensor& out, const Tensor& winners,
                Stream stream = nullptr);

/// Copies each pillar's `values` ([P, C]) to its rows of `out` ([N, C]), and leaves any others.
void pillar_broadcast(const Tensor& values, const Tensor& ends, const Tensor& out,
                      Stream stream = nullptr);

/// One layer of a pillar encoder in training: a linear map, BatchNorm, ReLU and the maximum.
///
/// With `max_points`, one *padding row* for each pillar follows the N packed rows, making S rows.
/// It counts for all the pillar's empty slots, and its gradient is the sum of theirs.
///
/// The forward pass is measure() and pool(), and the backward pass sum_gradients() and propagate().
/// To synchronize BatchNorm, add up what the first of each pair gives over all processes. Tensors
/// are float32 unless stated, and those marked optional may be absent.
struct TrainingLayer {
  /// The inputs that `weights` may take, which cover the usual layouts.
  static constexpr std::int64_t min_width = 9, max_width = 12;
  /// The floats of `scratch` for each channel.
  static constexpr std::int64_t scratch_rows = 528 * max_width;

  /// The linear map's outputs, [S, C]. With `weights`, its inputs instead: [N, K], without the
  /// padding rows, which are zeros. Its outputs are then never stored.
  Tensor rows;
  /// [C, K], optional.
  Tensor weights;
  /// [P, C], optional: added to the linear map's outputs for all the rows of a pillar.
  Tensor shared;
  Tensor ends;
  /// [C] each.
  Tensor gamma, beta;
  /// [3, C] float64: the number of slots, and the sums of their values and squares. Without it,
  /// nothing is normalized before `gamma` and `beta` apply.
  Tensor moments;
  /// [scratch_rows, C], on a GPU.
  Tensor scratch;
  /// 0 if there is no padding.
  std::int64_t max_points = 0;
  double epsilon = 0;
  Stream stream = nullptr;

  /// The gradients of what pool() gave.
  struct Upstream {
    Tensor winners, pooled;
    /// Optional.
    Tensor activations;
  };

  /// Fills `moments`.
  void measure() const;

  /// Fills `pooled` and `winners` as pillar_max() does, but with no winner (-1) for a maximum of 0,
  /// and optionally the `activations` ([S, C]). With `moments`, `statistics` ([3, C]) gets the
  /// mean, the unbiased variance and `momentum`, or zeros if there were fewer than two slots.
  void pool(const Tensor& pooled, const Tensor& winners, const Tensor& activations,
            const Tensor& statistics, double momentum) const;

  /// Fills `sums` ([2, C]) with the gradients of `gamma` and `beta`.
  void sum_gradients(const Upstream& upstream, const Tensor& sums) const;

  /// Fills `gradient` with that of `weights` if there are any, or else that of `rows`.
  void propagate(const Upstream& upstream, const Tensor& sums, const Tensor& gradient,
                 const Tensor& shared_gradient) const;
};

}  // namespace pillarize
