// A headerless scan shows its width in its values: each column has its own spread of signs and
// magnitudes, so a value's position modulo the true width says much about the value, and its
// position modulo another number says less. That holds for any order of the points.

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
constexpr std::size_t max_blocks = 16;
constexpr std::size_t min_blocks = 3;
/// Below this many bits a value, the columns are all alike and show nothing.
constexpr double least_information = 0.15;
/// Columns whose distributions are closer than this hold the same quantity.
constexpr double alike = 0.3;

/// Values fall into kinds by sign, magnitude and wholeness. The first two stand for no return.
constexpr std::size_t non_finite = 0;
constexpr std::size_t zero = 1;
constexpr int magnitudes = 16;
constexpr std::size_t kinds = 2 + 4 * magnitudes;
using Histogram = std::array<int, kinds>;

/// std::trunc is a library call on baseline x86-64.
bool is_whole(float value) {
  return !(std::abs(value) < 0x1p23F) || value == static_cast<float>(static_cast<int>(value));
}

std::uint8_t kind_of(float value) {
  if (!std::isfinite(value)) return non_finite;
  if (value == 0) return zero;
  const int exponent = static_cast<int>((std::bit_cast<std::uint32_t>(value) >> 23U) & 0xffU) - 127;
  const int magnitude = std::clamp(exponent + 6, 0, magnitudes - 1);
  return 2 + 4 * magnitude + (value < 0 ? 2 : 0) + (is_whole(value) ? 1 : 0);
}

std::vector<std::uint8_t> sample_kinds(std::span<const float> values) {
  const std::size_t blocks = values.size() / block;
  const std::size_t taken = std::min(blocks, max_blocks);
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

/// The total variation distance between two columns, 0 to 1, without missing returns.
double distance(const Histogram& a, const Histogram& b) {
  const double in_a = std::accumulate(a.begin() + zero + 1, a.end(), 0);
  const double in_b = std::accumulate(b.begin() + zero + 1, b.end(), 0);
  if (in_a == 0 || in_b == 0) return in_a == in_b ? 0 : 1;
  double sum = 0;
  for (std::size_t kind = zero + 1; kind < kinds; ++kind) {
    sum += std::abs(a[kind] / in_a - b[kind] / in_b);
  }
  return sum / 2;
}

/// Whether the two halves of most rows lie in one direction, as they do when a sensor fires upper
/// and lower beams in turn. Such halves have little else in common.
bool same_bearings(std::span<const float> values, std::size_t width) {
  constexpr std::size_t samples = 300;
  const std::size_t rows = values.size() / width;
  std::size_t pairs = 0;
  std::size_t parallel = 0;
  for (std::size_t i = 0; i < samples; ++i) {
    const float* a = &values[i * rows / samples * width];
    const float* b = a + width / 2;
    const float ahead = a[0] * b[0] + a[1] * b[1];
    const float aside = std::abs(a[0] * b[1] - a[1] * b[0]);
    if (!(std::abs(ahead) + aside > 0)) continue;
    ++pairs;
    // In a narrow sector, counts such as intensity and ring can line up with x and y by chance.
    const bool one_sort = is_whole(a[0]) == is_whole(b[0]) && is_whole(a[1]) == is_whole(b[1]);
    if (one_sort && aside * 4 < ahead) ++parallel;
  }
  return parallel * 10 > pairs * 8;
}

/// Whether each row is really two points.
bool doubled(std::span<const float> values, const std::vector<Histogram>& columns) {
  const std::size_t half = columns.size() / 2;
  if (columns.size() % 2 != 0 || half < narrowest) return false;
  const auto similar = [](auto& a, auto& b) { return distance(a, b) < alike; };
  return std::equal(columns.begin() + half, columns.end(), columns.begin(), similar) ||
         same_bearings(values, columns.size());
}

}  // namespace

std::size_t detect_width(std::span<const float> values) {
  if (values.size() < min_blocks * block) return 0;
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
  return doubled(values, best) ? best.size() / 2 : best.size();
}

}  // namespace pillarize::io
