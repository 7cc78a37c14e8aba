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
                     .point_map = layout == Layout::dynamic,
                     .packed = false};
  return Voxelizer(merge(spec.to_spec(), changes), Device::cpu())(frame);
}

}  // namespace

Points::Points(const ResolvedSpec& spec, const Frame& frame) : width_(spec.fields.size()) {
  for (const Cloud& cloud : frame.clouds) {
    const std::vector<float> values = read_points(spec, cloud);
    values_.insert(values_.end(), values.begin(), values.end());
  }
}

Points::Points(const ResolvedSpec& spec, const Cloud& cloud, std::size_t first, std::size_t count)
    : width_(spec.fields.size()), values_(read_points(spec, cloud, first, count)) {}

std::vector<float> Points::column(std::size_t field) const {
  std::vector<float> values(size());
  for (std::size_t i = 0; i < values.size(); ++i) values[i] = (*this)[i][field];
  return values;
}

void for_each_chunk(const ResolvedSpec& spec, const Frame& frame,
                    const std::function<void(const Points&, std::size_t)>& visit) {
  constexpr std::size_t chunk = 4096;
  for (std::size_t before = 0; const Cloud& cloud : frame.clouds) {
    for (std::size_t first = 0; first < cloud.size(); first += chunk) {
      visit(Points(spec, cloud, first, chunk), before + first);
    }
    before += cloud.size();
  }
}

Survey survey(const ResolvedSpec& spec, const Frame& frame) {
  const Result uncapped = in_layout(spec, Layout::dynamic, frame);
  const Result capped = spec.capped ? in_layout(spec, Layout::mean, frame) : uncapped;
  Survey found{.cell_of_point = uncapped.point_to_pillar.values<std::int32_t>(),
               .owner = uncapped.point_to_pillar.owner,
               .stats = capped.stats.front(),
               .pillars = capped.coords.shape.front()};
  // The cells that survive the cap are in the same order as all of them.
  auto cells = uncapped.coords.values<std::int32_t>();
  auto survivors = capped.coords.values<std::int32_t>();
  for (const std::int32_t points : uncapped.num_points.values<std::int32_t>()) {
    const bool kept = !survivors.empty() && std::ranges::equal(cells.first(4), survivors.first(4));
    found.cells.push_back({{cells[3], cells[2], cells[1]}, points, kept});
    cells = cells.subspan(4);
    if (kept) survivors = survivors.subspan(4);
  }
  return found;
}

}  // namespace pillarize::cli
