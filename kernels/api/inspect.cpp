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

/// The contract's second and third rules, along one axis.
class Indexer {
 public:
  Indexer(const ResolvedSpec& spec, std::size_t axis) : unclipped_(axis == 2 && !spec.clip_z) {
    if (axis > 2) refuse("axis: ", axis, " is not 0, 1 or 2");
    const Grid grid = make_grid(spec);
    along_ = std::array{grid.x, grid.y, grid.z}[axis];
  }

  /// `index` is not rounded down yet, which a cast does faster inside the grid.
  IndexSteps operator()(float value) const {
    const float cells = quotient(value, along_.min, along_.size);
    return {.min = along_.min,
            .size = along_.size,
            .offset = value - along_.min,
            .quotient = cells,
            .index = unclipped_ ? 0 : cells,
            .inside = unclipped_ ? std::isfinite(value) : within(cells, 0.0F, along_.cells)};
  }

 private:
  Axis along_{};
  bool unclipped_;
};

}  // namespace

IndexSteps index_steps(const ResolvedSpec& spec, std::size_t axis, float value) {
  const DefaultFloatMode mode;
  IndexSteps steps = Indexer(spec, axis)(value);
  steps.index = std::floor(steps.index);
  return steps;
}

std::vector<std::int32_t> cells_along(const ResolvedSpec& spec, std::size_t axis,
                                      std::span<const float> values) {
  const DefaultFloatMode mode;
  std::vector<std::int32_t> cells(values.size());
  std::ranges::transform(values, cells.begin(), [indexer = Indexer(spec, axis)](float value) {
    const IndexSteps steps = indexer(value);
    return steps.inside ? static_cast<std::int32_t>(steps.index) : -1;
  });
  return cells;
}

AxisCells axis_cells(double min, double max, double size) {
  const DefaultFloatMode mode;
  const auto exact = quotient<float>(max, min, size);
  return {exact, std::round(exact)};
}

std::vector<float> read_points(const ResolvedSpec& spec, const Cloud& cloud, std::size_t first,
                               std::size_t count) {
  if (cloud.device.is_cuda()) refuse("read_points takes a cloud in host memory");
  const DefaultFloatMode mode;
  const Frame frame(cloud);
  Batch batch;
  batch.bind(spec, std::span(&frame, 1));
  const std::size_t fields = spec.fields.size();
  first = std::min<std::size_t>(first, batch.points());
  count = std::min(count, batch.points() - first);
  std::vector<float> values(count * fields);
  if (count == 0) return values;
  const Source source = batch.sources.front();
  const Reader reader = batch.reader(source);
  for (std::size_t i = 0; i < count; ++i) {
    const std::byte* point = source.point(first + i);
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
