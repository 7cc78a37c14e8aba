#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include "pillarize/cloud.hpp"
#include "pillarize/spec.hpp"

namespace pillarize {

/// Each step from a coordinate to its cell, as the voxelizer takes them.
struct IndexSteps {
  /// The axis's lower bound and voxel size, rounded to binary32.
  float min;
  float size;
  /// fl(value - min), then fl(offset / size), then its floor.
  float offset;
  float quotient;
  float index;
  bool inside;
};

/// Works out one coordinate's cell. `axis` is 0, 1 or 2 for x, y or z.
IndexSteps index_steps(const ResolvedSpec& spec, std::size_t axis, float value);

/// The cell of each of many coordinates along one axis, or -1 off the grid.
std::vector<std::int32_t> cells_along(const ResolvedSpec& spec, std::size_t axis,
                                      std::span<const float> values);

/// The cells between two bounds, by the contract's first rule.
struct AxisCells {
  /// fl(fl(max - min) / size).
  float exact;
  /// With a half rounded up.
  float rounded;
};
AxisCells axis_cells(double min, double max, double size);

/// A host cloud as the voxelizer sees it, [points, spec.fields]: transformed, scaled and filled.
/// It gives at most `count` points, from `first` on.
std::vector<float> read_points(const ResolvedSpec& spec, const Cloud& cloud, std::size_t first = 0,
                               std::size_t count = SIZE_MAX);

/// Fills `numbers` from host values that lie `step` bytes apart, and need not be aligned.
void load_numbers(const std::byte* first, std::size_t step, ScalarType type,
                  std::span<double> numbers);

}  // namespace pillarize
