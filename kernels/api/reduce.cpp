#include "pillarize/reduce.hpp"

#include <algorithm>
#include <utility>
#include <vector>

#include "core/float_mode.hpp"
#include "core/tensor_checks.hpp"
#include "cuda/cuda.hpp"
#include "pillarize/limits.hpp"
#include "reduce/layer.hpp"
#include "reduce/plain.hpp"

namespace pillarize {
namespace {

using enum ScalarType;

template <typename AnyPass>
void run_on_host(const AnyPass& pass) {
  // The rows of so many pillars stay in L1 from one channel to the next.
  constexpr std::uint32_t chunk = 16;
  const DefaultFloatMode mode;
  std::vector<double> totals(pass.at(AnyPass::sum_count, 0));
  for (std::uint32_t first = 0; first < pass.pillars.count; first += chunk) {
    const std::uint32_t end = std::min(first + chunk, pass.pillars.count);
    for (std::uint32_t channel = 0; channel < pass.channels; ++channel) {
      const auto kept = pass.start(channel);
      float sums[AnyPass::sum_count + 1] = {};
      for (std::uint32_t pillar = first; pillar < end; ++pillar) {
        pass.visit(kept, pillar, reduce::Alone{}, sums);
      }
      for (std::uint32_t sum = 0; sum != AnyPass::sum_count; ++sum) {
        totals[pass.at(sum, channel)] += sums[sum];
      }
    }
  }
  for (std::uint32_t channel = 0; channel < pass.channels; ++channel) {
    if constexpr (requires { pass.once(channel); }) pass.once(channel);
    if constexpr (AnyPass::sum_count != 0) {
      for (std::uint32_t sum = 0; sum < AnyPass::sum_count; ++sum) {
        pass.finish(sum, channel, totals[pass.at(sum, channel)]);
      }
    }
  }
}

/// The sizes of one call, against which its tensors are checked.
struct Call {
  Call(const Tensor& matrix, const Tensor& its_ends, Stream on)
      : device(matrix.device), stream(on) {
    if (matrix.shape.size() != 2 || its_ends.shape.size() != 1) {
      refuse("expected a matrix and a count for each pillar, not ", describe(matrix), " and ",
             describe(its_ends));
    }
    rows = matrix.shape[0];
    channels = matrix.shape[1];
    pillars = its_ends.shape[0];
    ends = take<std::int32_t>("ends", its_ends, int32, {pillars});
  }

  template <typename T>
  T* take(std::string_view name, const Tensor& tensor, ScalarType type,
          std::vector<std::int64_t> shape) const {
    check_tensor(name, tensor, {nullptr, type, std::move(shape), device});
    return static_cast<T*>(tensor.data);
  }

  template <typename T = float>
  T* matrix(std::string_view name, const Tensor& tensor, std::int64_t height) const {
    const ScalarType type = std::is_integral_v<T> ? int32 : sizeof(T) == 8 ? float64 : float32;
    return take<T>(name, tensor, type, {height, channels});
  }

  float* optional(std::string_view name, const Tensor& tensor, std::int64_t height) const {
    return tensor.present() ? matrix(name, tensor, height) : nullptr;
  }

  [[nodiscard]] reduce::Pass pass() const {
    constexpr std::int64_t max_channels = 1 << 20;
    if (rows < 0 || pillars < 0 || rows > limits::rows_per_call - pillars || channels < 1 ||
        channels > max_channels) {
      refuse("cannot reduce ", rows, " rows of ", channels, " channels to ", pillars, " pillars");
    }
    return {{ends, static_cast<std::uint32_t>(pillars), static_cast<std::uint32_t>(rows)},
            static_cast<std::uint32_t>(channels)};
  }

  template <typename AnyPass>
  void run(const AnyPass& pass) const {
    if (!device.is_cuda()) {
      run_on_host(pass);
    } else if constexpr (PILLARIZE_CUDA) {
      reduce::launch(pass, scratch, device.index, stream);
    } else {
      cuda::require(device.index);
    }
  }

  Device device;
  Stream stream;
  std::int64_t rows, channels, pillars;
  const std::int32_t* ends;
  float* scratch = nullptr;
};

/// Calls `work` with a zero of the tensor's type.
template <typename Work>
void with_type(const Tensor& tensor, const Work& work) {
  tensor.type == float64 ? work(0.0) : work(0.0F);
}

struct LayerCall : Call {
  explicit LayerCall(const TrainingLayer& given) : Call(given.rows, given.ends, given.stream) {
    if (given.max_points < 0 || given.max_points > limits::points_per_pillar) {
      refuse("max_points: ", given.max_points, " is not from 0 to ", limits::points_per_pillar);
    }
    const float* inputs = matrix("rows", given.rows, rows);
    const float* weights = nullptr;
    if (given.weights.present()) {
      width = std::exchange(channels, given.weights.shape[0]);
      if (width < TrainingLayer::min_width || width > TrainingLayer::max_width ||
          given.shared.present()) {
        refuse("weights take ", TrainingLayer::min_width, " to ", TrainingLayer::max_width,
               " inputs, and nothing shared");
      }
      weights = take<float>("weights", given.weights, float32, {channels, width});
    } else if (given.max_points != 0) {
      rows -= pillars;
    }
    layer = {pass(),
             inputs,
             weights,
             optional("shared", given.shared, pillars),
             take<float>("gamma", given.gamma, float32, {channels}),
             take<float>("beta", given.beta, float32, {channels}),
             given.moments.present() ? matrix<double>("moments", given.moments, 3) : nullptr,
             static_cast<std::uint32_t>(given.max_points),
             static_cast<float>(given.epsilon)};
    if (device.is_cuda()) scratch = matrix("scratch", given.scratch, TrainingLayer::scratch_rows);
  }

  /// Runs the pass that `make` gives for this layer's width.
  template <std::uint32_t Width = TrainingLayer::max_width, typename Make>
  void run_for_width(const Make& make) const {
    if constexpr (Width < TrainingLayer::min_width) {
      run(make.template operator()<0>());
    } else {
      width == Width ? run(make.template operator()<Width>()) : run_for_width<Width - 1>(make);
    }
  }

  template <std::uint32_t Width>
  [[nodiscard]] reduce::Backward<Width> backward(const TrainingLayer::Upstream& upstream,
                                                 const Tensor& sums) const {
    return {{layer},
            matrix<std::int32_t>("winners", upstream.winners, pillars),
            matrix("the gradient of pooled", upstream.pooled, pillars),
            optional("the gradient of activations", upstream.activations, layer.all_rows()),
            matrix("sums", sums, 2)};
  }

  std::int64_t width = 0;
  reduce::Layer layer;
};

}  // namespace

void pillar_sum(const Tensor& rows, const Tensor& ends, bool mean, const Tensor& out,
                Stream stream) {
  const Call call(rows, ends, stream);
  with_type(rows, [&]<typename T>(T /*zero*/) {
    call.run(reduce::Sum<T>{{call.pass()},
                            call.matrix<T>("rows", rows, call.rows),
                            call.matrix<T>("out", out, call.pillars),
                            mean});
  });
}

void pillar_max(const Tensor& rows, const Tensor& ends, const Tensor& out, const Tensor& winners,
                Stream stream) {
  const Call call(rows, ends, stream);
  with_type(rows, [&]<typename T>(T /*zero*/) {
    call.run(reduce::Max<T>{{call.pass()},
                            call.matrix<T>("rows", rows, call.rows),
                            call.matrix<T>("out", out, call.pillars),
                            call.matrix<std::int32_t>("winners", winners, call.pillars)});
  });
}

void pillar_broadcast(const Tensor& values, const Tensor& ends, const Tensor& out, Stream stream) {
  const Call call(out, ends, stream);
  with_type(values, [&]<typename T>(T /*zero*/) {
    call.run(reduce::Broadcast<T>{{call.pass()},
                                  call.matrix<T>("values", values, call.pillars),
                                  call.matrix<T>("out", out, call.rows)});
  });
}

void TrainingLayer::measure() const {
  const LayerCall call(*this);
  if (!moments.present()) refuse("there are no moments to fill");
  call.run_for_width([&]<std::uint32_t Width> { return reduce::Measure<Width>{call.layer}; });
}

void TrainingLayer::pool(const Tensor& pooled, const Tensor& winners, const Tensor& activations,
                         const Tensor& statistics, double momentum) const {
  const LayerCall call(*this);
  call.run_for_width([&]<std::uint32_t Width> {
    return reduce::PoolRows<Width>{
        {call.layer},
        call.matrix("pooled", pooled, call.pillars),
        call.matrix<std::int32_t>("winners", winners, call.pillars),
        call.optional("activations", activations, call.layer.all_rows()),
        moments.present() ? call.matrix("statistics", statistics, 3) : nullptr,
        static_cast<float>(momentum)};
  });
}

void TrainingLayer::sum_gradients(const Upstream& upstream, const Tensor& sums) const {
  const LayerCall call(*this);
  call.run_for_width([&]<std::uint32_t Width> {
    return reduce::SumGradients<Width>{call.backward<Width>(upstream, sums)};
  });
}

void TrainingLayer::propagate(const Upstream& upstream, const Tensor& sums, const Tensor& gradient,
                              const Tensor& shared_gradient) const {
  const LayerCall call(*this);
  call.run_for_width([&]<std::uint32_t Width> {
    return reduce::Propagate<Width>{
        call.backward<Width>(upstream, sums),
        call.take<float>("the gradient", gradient, float32,
                         Width == 0 ? rows.shape : weights.shape),
        shared.present() ? call.matrix("the gradient of shared", shared_gradient, call.pillars)
                         : nullptr};
  });
}

}  // namespace pillarize
