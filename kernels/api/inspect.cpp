#include "pillarize/inspect.hpp"

#include <algorithm>
#include <array>
#include <cmath>

#include "core/batch.hpp"
#include "core/float_mode.hpp"
#include "core/plan.hpp"
#include "core/text.hpp"

namespace pillarize {
namespace {

Axis axis_of(const ResolvedSpec& spec, std::size_t axis) {
  if (axis > 2) refuse("axis: ", axis, " is not 0, 1 or 2");
  const Grid grid = make_grid(spec);
  return std::array{grid.x, grid.y, grid.z}[axis];
}

}  // namespace

IndexSteps index_steps(const ResolvedSpec& spec, std::size_t axis, float value) {
  const DefaultFloatMode mode;
  const Axis along = axis_of(spec, axis);
  const float cells = quotient(value, along.min, along.size);
  const bool unclipped = axis == 2 && !spec.clip_z;
  return {.min = along.min,
          .size = along.size,
          .offset = value - along.min,
          .quotient = cells,
          .index = unclipped ? 0 : std::floor(cells),
          .inside = unclipped ? std::isfinite(value) : within(cells, 0.0F, along.cells)};
}

std::vector<std::int32_t> cells_along(const ResolvedSpec& spec, std::size_t axis,
                                      std::span<const float> values) {
  const DefaultFloatMode mode;
  const Axis along = axis_of(spec, axis);
  const bool unclipped = axis == 2 && !spec.clip_z;
  std::vector<std::int32_t> cells(values.size());
  std::ranges::transform(values, cells.begin(), [&](float value) {
    if (unclipped) return std::isfinite(value) ? 0 : -1;
    const float cell = quotient(value, along.min, along.size);
    return within(cell, 0.0F, along.cells) ? static_cast<std::int32_t>(cell) : -1;
  });
  return cells;
}

AxisCells axis_cells(double min, double max, double size) {
  const DefaultFloatMode mode;
  const auto exact = quotient<float>(max, min, size);
  return {exact, std::round(exact)};
}

std::vector<float> read_points(const ResolvedSpec& spec, const Cloud& cloud) {
  if (cloud.device.is_cuda()) refuse("read_points takes a cloud in host memory");
  const DefaultFloatMode mode;
  const Frame frame(cloud);
  Batch batch;
  batch.bind(spec, std::span(&frame, 1));
  const std::size_t fields = spec.fields.size();
  std::vector<float> values(batch.points() * fields);
  for (std::uint32_t i = 0; i < batch.points(); ++i) {
    const Reader reader = batch.reader(batch.sources.front());
    const std::byte* point = reader.source.point(i);
    float* row = &values[i * fields];
    bool too_close = false;
    const Point xyz = reader.xyz(point, too_close);
    std::ranges::copy(std::array{xyz.x, xyz.y, xyz.z}, row);
    for (std::uint32_t f = 3; f < fields; ++f) row[f] = reader.field(point, f);
  }
  return values;
}

void load_numbers(const std::byte* first, std::size_t step, ScalarType type,
                  std::span<double> numbers) {
  const DefaultFloatMode mode;
  for (std::size_t i = 0; i < numbers.size(); ++i) {
    numbers[i] = read_as<double>(first + i * step, {.type = type}, false);
  }
}

}  // namespace pillarize
