#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <string_view>
#include <vector>

#include "pillarize/inspect.hpp"

namespace pillarize::cli {

/// The usual ways in which a port departs from the contract's index arithmetic.
enum class Port : std::uint8_t { in_double, by_reciprocal, in_half };

struct PortName {
  Port port;
  std::string_view key;
  std::string_view words;
};

inline constexpr std::array<PortName, 3> ports{{
    {Port::in_double, "double", "in double"},
    {Port::by_reciprocal, "reciprocal", "by reciprocal"},
    {Port::in_half, "half", "in half"},
}};

/// One coordinate's way to its cell.
struct AxisExplanation {
  std::size_t axis;
  float value;
  IndexSteps steps;
  /// What each port takes the floor of.
  std::array<double, ports.size()> quotients;
};

/// How many of a frame's points each port would put in another cell, or take in or leave out.
struct FrameExplanation {
  std::int64_t points = 0;
  std::int64_t in_range = 0;
  std::array<std::int64_t, ports.size()> moved{};
  /// The first such point.
  std::array<std::optional<std::array<float, 3>>, ports.size()> examples{};
};

}  // namespace pillarize::cli
