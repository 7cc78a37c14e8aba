#include "survey.hpp"

#include <algorithm>

#include "pillarize/inspect.hpp"
#include "pillarize/voxelizer.hpp"

namespace pillarize::cli {
namespace {

Result in_layout(const ResolvedSpec& spec, Layout layout, const Frame& frame) {
  const Spec changes{.layout = layout,
                     .dtype = ScalarType::float32,
                     .fixed_shape = false,
                     .point_map = true,
                     .packed = false};
  return Voxelizer(merge(spec.to_spec(), changes), Device::cpu())(frame);
}

}  // namespace

Points::Points(const ResolvedSpec& spec, const Frame& frame) : width_(spec.fields.size()) {
  for (const Cloud& cloud : frame.clouds) {
    std::vector<float> values = read_points(spec, cloud);
    if (values_.empty()) values_.swap(values);
    values_.insert(values_.end(), values.begin(), values.end());
  }
}

std::vector<float> Points::column(std::size_t field, std::size_t first, std::size_t count) const {
  std::vector<float> values(std::min(count, size() - first));
  for (std::size_t i = 0; i < values.size(); ++i) values[i] = (*this)[first + i][field];
  return values;
}

Survey survey(const ResolvedSpec& spec, const Frame& frame) {
  const Result uncapped = in_layout(spec, Layout::dynamic, frame);
  const Result capped = spec.capped ? in_layout(spec, Layout::mean, frame) : uncapped;
  Survey found{.points = Points(spec, frame),
               .cell_of_point = uncapped.point_to_pillar.values<std::int32_t>(),
               .owner = uncapped.point_to_pillar.owner,
               .stats = capped.stats.front(),
               .pillars = capped.coords.shape.front()};
  const auto* coords = uncapped.coords.values<std::int32_t>().data();
  for (const std::int32_t points : uncapped.num_points.values<std::int32_t>()) {
    found.cells.push_back({{coords[3], coords[2], coords[1]}, points, false});
    coords += 4;
  }
  const auto pillar_of_point = capped.point_to_pillar.values<std::int32_t>();
  for (std::size_t i = 0; i < pillar_of_point.size(); ++i) {
    if (pillar_of_point[i] >= 0) found.cells[found.cell_of_point[i]].kept = true;
  }
  return found;
}

}  // namespace pillarize::cli
