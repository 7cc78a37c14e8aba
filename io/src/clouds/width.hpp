#pragma once

#include <array>
#include <cstddef>
#include <cstring>
#include <span>

namespace pillarize::io {

/// Bytes as float32 values. They need not be aligned.
struct Floats {
  std::span<const std::byte> bytes{};

  [[nodiscard]] std::size_t size() const { return bytes.size() / sizeof(float); }
  float operator[](std::size_t i) const {
    float value = 0;
    std::memcpy(&value, &bytes[i * sizeof value], sizeof value);
    return value;
  }
};

/// How alike a sample of a scan's values are, at each distance from one another.
class Periods {
 public:
  static constexpr std::size_t max_lag = 48;

  struct Likeness {
    int score = 0;
    int pairs = 0;

    void operator+=(const Likeness& more) { *this = {score + more.score, pairs + more.pairs}; }
    /// From 0 to 1.
    [[nodiscard]] double mean() const { return pairs == 0 ? 0 : score / (3.0 * pairs); }
  };

  explicit Periods(Floats values);

  /// The number of columns, 3 to 24, or 0 if the values show none. An `expected` number stands
  /// unless they clearly speak against it.
  [[nodiscard]] std::size_t width(std::size_t expected = 0) const;
  /// Whether each column is stored whole, after the one before.
  [[nodiscard]] bool transposed() const;

 private:
  [[nodiscard]] Likeness at(std::size_t multiples_of, std::size_t but_not_of = max_lag + 1) const;
  [[nodiscard]] double contrast(std::size_t period) const;
  /// 1 for a width that explains the values as well as the strongest period, and 0 for chance.
  [[nodiscard]] double fit(std::size_t width) const;

  Floats values_;
  std::array<Likeness, max_lag + 1> by_lag_{};
  Likeness far_apart_;
  bool signed_ = false;
  std::size_t strongest_ = 2;
};

}  // namespace pillarize::io
