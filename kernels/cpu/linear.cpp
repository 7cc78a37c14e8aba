#include "cpu/linear.hpp"

#include <array>
#include <bit>
#include <cfloat>
#include <cmath>

#include "cpu/vector.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/linear.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace pillarize::cpu::HWY_NAMESPACE {  // NOLINT(readability-identifier-naming)

namespace hn = hwy::HWY_NAMESPACE;

using FloatTag = hn::CappedTag<float, max_lanes>;
using Floats = hn::Vec<FloatTag>;
constexpr std::size_t lanes = hn::MaxLanes(FloatTag());

#if HWY_NATIVE_FMA
/// The vectors across a tile, whose sums must all stay in registers.
constexpr std::size_t tile_vectors = lanes == 16 ? 4 : 2;

HWY_INLINE Floats fused_multiply_add(Floats a, Floats b, Floats c) { return hn::MulAdd(a, b, c); }
#else
constexpr std::size_t tile_vectors = 1;

/// The product is exact in double. Rounding the sum twice can only go wrong if it falls halfway
/// between two floats, and just those sums take the C library's slow emulation.
HWY_INLINE float fused_multiply_add(float a, float b, float c) {
  const double sum = double{a} * b + c;
  const bool halfway = (std::bit_cast<std::uint64_t>(sum) & 0x1FFFFFFFU) == 0x10000000U;
  const bool subnormal = std::abs(sum) < FLT_MIN && sum != 0;
  return halfway || subnormal ? std::fma(a, b, c) : static_cast<float>(sum);
}

/// Here Highway's MulAdd would round the product.
HWY_INLINE Floats fused_multiply_add(Floats a, Floats b, Floats c) {
  std::array<float, lanes> as, bs, cs;
  hn::StoreU(a, FloatTag(), as.data());
  hn::StoreU(b, FloatTag(), bs.data());
  hn::StoreU(c, FloatTag(), cs.data());
  for (std::size_t i = 0; i < lanes; ++i) cs[i] = fused_multiply_add(as[i], bs[i], cs[i]);
  return hn::LoadU(FloatTag(), cs.data());
}
#endif

/// `sum > floor ? sum : floor`, for a floor of +0.0 or more. Highway's Max gives that on every
/// instruction set, even for a NaN or -0.0, provided that the floor comes second.
HWY_INLINE Floats at_least(Floats sum, Floats floor) { return hn::Max(sum, floor); }

/// Calls `visit(0)` to `visit(count - 1)` with no loop, so that what they index stays in registers.
template <std::size_t count, typename Visit>
HWY_INLINE void unrolled(const Visit& visit) {
#pragma GCC unroll 8
  for (std::size_t i = 0; i < count; ++i) visit(i);
}

/// The outputs from `column` on, `vectors` wide at a time.
template <std::size_t vectors>
HWY_FLATTEN void multiply_columns(const Linear of, std::size_t column) {
  const FloatTag d;
  for (; column + vectors * lanes <= of.width; column += vectors * lanes) {
    for (std::size_t first = 0; first < of.rows; first += tile_rows) {
      const std::uint32_t* pillars = of.pillar_of_row + first;
      // Not a std::array, whose constructor GCC compiles without NEON's target options.
      Floats sums[tile_rows][vectors];
      const auto for_each_sum = [&](const auto& visit) HWY_ATTR {
        unrolled<tile_rows>([&](std::size_t row) HWY_ATTR {
          unrolled<vectors>([&](std::size_t v) HWY_ATTR { visit(sums[row][v], row, v * lanes); });
        });
      };
      for_each_sum([&](Floats& sum, std::size_t row, std::size_t at) HWY_ATTR {
        sum = hn::LoadU(d, of.initial + pillars[row] * of.initial_pitch + column + at);
      });
      const float* input = of.input + first * of.input_pitch;
      const float* const end = input + of.inputs;
      const float* weights = of.weights + column;
      do {
        for_each_sum([&](Floats& sum, std::size_t row, std::size_t at) HWY_ATTR {
          sum = fused_multiply_add(hn::LoadU(d, weights + at),
                                   hn::Set(d, input[row * of.input_pitch]), sum);
        });
        weights += of.width;
      } while (++input != end);

      if (of.output != nullptr) {
        for_each_sum([&](Floats sum, std::size_t row, std::size_t at) HWY_ATTR {
          hn::StoreU(of.pooled != nullptr ? at_least(sum, hn::Zero(d)) : sum, d,
                     of.output + (first + row) * of.width + column + at);
        });
      }
      if (of.pooled == nullptr) continue;
      std::array<float*, tile_rows> pooled;
      unrolled<tile_rows>(
          [&](std::size_t row) { pooled[row] = of.pooled + pillars[row] * of.width + column; });
      for_each_sum([&](Floats sum, std::size_t row, std::size_t at) HWY_ATTR {
        hn::StoreU(at_least(sum, hn::LoadU(d, pooled[row] + at)), d, pooled[row] + at);
      });
    }
  }
  if constexpr (vectors * lanes > max_lanes) multiply_columns<vectors / 2>(of, column);
}

void multiply_lanes(const Linear& linear) { multiply_columns<tile_vectors>(linear, 0); }

}  // namespace pillarize::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace pillarize::cpu {

HWY_EXPORT(multiply_lanes);  // NOLINT(readability-identifier-naming)

void multiply(const Linear& linear) { HWY_DYNAMIC_DISPATCH(multiply_lanes)(linear); }

}  // namespace pillarize::cpu
#endif
