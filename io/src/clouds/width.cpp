// A scan without a header shows its width in its values. Each column has its own signs and sizes,
// so two values a whole number of rows apart are more alike than others, in any order of the
// points.

#include "width.hpp"

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstdint>
#include <vector>

namespace pillarize::io {
namespace {

/// Values are compared in blocks, with those that follow them.
constexpr std::size_t block = 64;
constexpr std::size_t max_blocks = 32;
using Kinds = std::array<std::uint8_t, block + Periods::max_lag>;

/// The bits of a value's kind. Zeros and NaNs mark missing returns, and have no kind.
constexpr unsigned present = 0x40;
constexpr unsigned negative = 0x20;
constexpr unsigned whole = 0x10;
constexpr unsigned magnitude = 0x0f;

std::uint8_t kind_of(float value) {
  const float size = std::abs(value);
  if (size == 0 || !std::isfinite(size)) return 0;
  const int exponent = static_cast<int>(std::bit_cast<std::uint32_t>(size) >> 23U) - 127;
  const bool is_whole = size >= 0x1p23F || size == static_cast<float>(static_cast<int>(size));
  return present | (value < 0 ? negative : 0) | (is_whole ? whole : 0) |
         static_cast<unsigned>(std::clamp<int>(exponent + 6, 0, magnitude));
}

/// A pair scores a point each for the same kind, the same sign, and a like magnitude.
void compare(const std::uint8_t* a, const std::uint8_t* b, Periods::Likeness& sum) {
  std::uint8_t score = 0;
  std::uint8_t pairs = 0;
  for (std::size_t i = 0; i < block; ++i) {
    const std::uint8_t counts = (a[i] & b[i] & present) != 0 ? 0xff : 0;
    const std::uint8_t differ = a[i] ^ b[i];
    const auto same = [&](std::uint8_t bits) -> std::uint8_t { return (differ & bits) == 0; };
    score += counts & (same(0xff) + same(negative | whole) + same(whole | (magnitude - 1)));
    pairs += counts & 1U;
  }
  sum += {score, pairs};
}

/// Whether most rows lie in the same direction as the next, as when upper and lower beams fire in
/// turn. Such points have little else in common.
bool same_bearings(Floats values, std::size_t width) {
  constexpr std::size_t samples = 100;
  int votes = 0;
  for (std::size_t i = 0, rows = values.size() / width; rows > 1 && i < samples; ++i) {
    const std::size_t a = i * (rows - 1) / samples * width;
    const std::size_t b = a + width;
    const float ahead = values[a] * values[b] + values[a + 1] * values[b + 1];
    const float aside = std::abs(values[a] * values[b + 1] - values[a + 1] * values[b]);
    if (std::abs(ahead) + aside > 0) votes += aside * 10 < ahead ? 1 : -4;
  }
  return votes > 0;
}

}  // namespace

Periods::Periods(Floats values) : values_(values) {
  std::vector<Kinds> sample(std::min((values.size() + block - 1) / block, max_blocks));
  for (std::size_t i = 0; Kinds& kinds : sample) {
    const std::size_t first = i++ * values.size() / sample.size();
    for (std::size_t k = 0; k < std::min(values.size() - first, kinds.size()); ++k) {
      kinds[k] = kind_of(values[first + k]);
      signed_ |= values[first + k] < 0;
    }
  }
  for (std::size_t i = 0; i < sample.size(); ++i) {
    const Kinds& far = sample[(i + sample.size() / 2) % sample.size()];
    for (std::size_t lag = 1; lag <= max_lag; ++lag) {
      compare(sample[i].data(), &sample[i][lag], by_lag_[lag]);
      if (lag <= 12) compare(sample[i].data(), &far[lag], far_apart_);
    }
  }
  for (std::size_t period = 2; period <= max_lag / 2; ++period) {
    if (contrast(period) > contrast(strongest_)) strongest_ = period;
  }
}

Periods::Likeness Periods::at(std::size_t multiples_of, std::size_t but_not_of) const {
  Likeness sum;
  for (std::size_t lag = multiples_of; lag <= max_lag; lag += multiples_of) {
    if (lag % but_not_of != 0) sum += by_lag_[lag];
  }
  return sum;
}

double Periods::contrast(std::size_t period) const {
  return at(period).mean() - at(1, period).mean();
}

double Periods::fit(std::size_t width) const {
  const Likeness own = at(width, strongest_);
  const double between_columns = at(1, width).mean();
  if (own.pairs == 0) return 1;
  return (own.mean() - between_columns) / (at(strongest_).mean() - between_columns);
}

std::size_t Periods::width(std::size_t expected) const {
  // Noise gives a contrast too, of about 1 / sqrt(pairs).
  const double strength = contrast(strongest_);
  if (strength < 0.04 || strength * std::sqrt(at(strongest_).pairs) < 2.6) return 0;
  // Beams that alternate give a period of two rows, so a width needs only part of the best fit. To
  // overrule one that is expected, a divisor of it needs more.
  const auto suits = [&](std::size_t width, double least_fit) {
    return fit(width) > least_fit || (fit(width) > 0.1 && same_bearings(values_, width));
  };
  const bool plausible = expected > 0 && (expected > max_lag / 2 || suits(expected, 0.5));
  for (std::size_t width = 3; width <= max_lag / 2; ++width) {
    if (plausible ? expected % width == 0 && suits(width, 0.65) : suits(width, 0.5)) return width;
  }
  return plausible ? expected : 0;
}

bool Periods::transposed() const {
  // Values that merely count upwards are alike nearby too, but a scan has negative coordinates.
  return at(1, strongest_).mean() - far_apart_.mean() > std::max(0.05, contrast(strongest_) / 2) &&
         signed_;
}

}  // namespace pillarize::io
