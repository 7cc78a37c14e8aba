// A headerless scan shows its width in its values: each column has its own spread of signs and
// magnitudes, so a value's position modulo the true width says much about the value, and its
// position modulo another number says less. The order of the points plays no part.

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <cstdint>
#include <numeric>
#include <vector>

#include "pillarize/io/cloud_file.hpp"

namespace pillarize::io {
namespace {

constexpr std::size_t narrowest = 3;
constexpr std::size_t widest = 8;
/// A multiple of every width, so that each sampled block starts at a point's first value.
constexpr std::size_t block = 840;
constexpr std::size_t most_blocks = 16;
constexpr std::size_t fewest_blocks = 3;
/// Below this many bits a value, the columns are all alike and show nothing.
constexpr double least_information = 0.15;
/// Two columns whose distributions are further apart than this hold different quantities.
constexpr double unlike = 0.6;

/// Values fall into kinds by sign, magnitude and wholeness. The first two stand for no return.
constexpr std::size_t non_finite = 0;
constexpr std::size_t zero = 1;
constexpr int magnitudes = 16;
constexpr std::size_t kinds = 2 + 4 * magnitudes;
using Histogram = std::array<int, kinds>;

std::uint8_t kind_of(float value) {
  if (!std::isfinite(value)) return non_finite;
  if (value == 0) return zero;
  const int exponent = static_cast<int>((std::bit_cast<std::uint32_t>(value) >> 23U) & 0xffU) - 127;
  const int magnitude = std::clamp(exponent + 6, 0, magnitudes - 1);
  return 2 + 4 * magnitude + (value < 0 ? 2 : 0) + (value == std::trunc(value) ? 1 : 0);
}

std::vector<std::uint8_t> sample_kinds(std::span<const float> values) {
  const std::size_t blocks = values.size() / block;
  const std::size_t taken = std::min(blocks, most_blocks);
  std::vector<std::uint8_t> sample(taken * block);
  for (std::size_t i = 0; i < taken; ++i) {
    std::ranges::transform(values.subspan(i * blocks / taken * block, block), &sample[i * block],
                           kind_of);
  }
  return sample;
}

std::vector<Histogram> by_column(std::span<const std::uint8_t> sample, std::size_t width) {
  std::vector<Histogram> columns(width);
  for (std::size_t row = 0; row < sample.size(); row += width) {
    for (std::size_t column = 0; column < width; ++column) ++columns[column][sample[row + column]];
  }
  return columns;
}

/// The mean entropy of a column in bits, with Miller and Madow's correction for a small sample.
double entropy(const std::vector<Histogram>& columns) {
  double nats = 0;
  for (const Histogram& column : columns) {
    const double total = std::accumulate(column.begin(), column.end(), 0);
    nats -= 0.5 / total;
    for (const int count : column) {
      if (count > 0) nats += 0.5 / total - count / total * std::log(count / total);
    }
  }
  return nats / columns.size() / std::log(2.0);
}

/// The total variation distance between two columns, leaving out points with no return, which a
/// sensor that fires its beams in turn may put in every second row.
double distance(const Histogram& a, const Histogram& b) {
  const double in_a = std::accumulate(a.begin() + zero + 1, a.end(), 0);
  const double in_b = std::accumulate(b.begin() + zero + 1, b.end(), 0);
  if (in_a == 0 && in_b == 0) return 0;
  if (in_a == 0 || in_b == 0) return (in_a == 0 ? a : b)[zero] > 0 ? 1 : 0;
  double sum = 0;
  for (std::size_t kind = zero + 1; kind < kinds; ++kind) {
    sum += std::abs(a[kind] / in_a - b[kind] / in_b);
  }
  return sum / 2;
}

/// Whether each row is two points. Only x and y can tell: z differs between alternating beams.
bool doubled(const std::vector<Histogram>& columns) {
  const std::size_t half = columns.size() / 2;
  return columns.size() % 2 == 0 && half >= narrowest &&
         (distance(columns[0], columns[half]) + distance(columns[1], columns[half + 1])) / 2 <
             unlike;
}

}  // namespace

std::size_t detect_width(std::span<const float> values) {
  if (values.size() < fewest_blocks * block) return 0;
  const std::vector<std::uint8_t> sample = sample_kinds(values);
  std::vector<Histogram> best;
  double lowest = entropy(by_column(sample, 1)) - least_information;
  for (std::size_t width = narrowest; width <= widest; ++width) {
    std::vector<Histogram> columns = by_column(sample, width);
    if (const double bits = entropy(columns); bits < lowest) {
      lowest = bits;
      best = std::move(columns);
    }
  }
  return doubled(best) ? best.size() / 2 : best.size();
}

}  // namespace pillarize::io
