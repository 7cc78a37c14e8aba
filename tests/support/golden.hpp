#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <map>
#include <string>
#include <vector>

#include "pillarize/spec.hpp"

namespace pillarize::test {

/// An axis of a grid, with every cell edge from exact rational arithmetic.
struct GoldenAxis {
  double min = 0, max = 0, size = 0;
  /// Edge k is the smallest float whose index is at least k. There is one more than cells.
  std::vector<float> edges{};

  /// The cell by the edges alone, or -1.
  [[nodiscard]] std::int32_t cell(float value) const;
  /// A dynamic spec of x, y and z with this as axis `axis`. The others have one cell, about 0.
  [[nodiscard]] Spec as_axis(std::size_t axis) const;
};

std::vector<GoldenAxis> golden_axes();

/// The rows of a tab-separated file in the golden folder, by column name.
std::vector<std::map<std::string, std::string>> golden_table(const std::string& name);

std::string read_file(const std::filesystem::path& path);

}  // namespace pillarize::test
