#include "survey.hpp"

#include "pillarize/inspect.hpp"
#include "pillarize/voxelizer.hpp"

namespace pillarize::cli {
namespace {

Result in_layout(const ResolvedSpec& spec, Layout layout, const Frame& frame) {
  const Spec changes{.layout = layout, .dtype = ScalarType::float32, .fixed_shape = false};
  return Voxelizer(merge(spec.to_spec(), changes), Device::cpu())(frame);
}

}  // namespace

Points::Points(const ResolvedSpec& spec, const Frame& frame) : width_(spec.fields.size()) {
  for (const Cloud& cloud : frame.clouds) {
    const std::vector<float> values = read_points(spec, cloud);
    values_.insert(values_.end(), values.begin(), values.end());
  }
}

Survey survey(const ResolvedSpec& spec, const Frame& frame) {
  const Result uncapped = in_layout(spec, Layout::dynamic, frame);
  const Result capped =
      spec.layout == Layout::dynamic ? uncapped : in_layout(spec, Layout::mean, frame);
  const auto map = uncapped.point_to_pillar.values<std::int32_t>();
  Survey found{.points = Points(spec, frame),
               .cell_of_point = {map.begin(), map.end()},
               .stats = capped.stats.front(),
               .pillars = capped.coords.shape.front()};
  const auto* coords = uncapped.coords.values<std::int32_t>().data();
  for (const std::int32_t points : uncapped.num_points.values<std::int32_t>()) {
    found.cells.push_back(
        {{coords[3], coords[2], coords[1]}, points, std::ssize(found.cells) < found.pillars});
    coords += 4;
  }
  return found;
}

}  // namespace pillarize::cli
