#include "spec/presets.hpp"

#include <algorithm>

#include "core/text.hpp"

namespace pillarize {
namespace {

const std::vector<Spec>& presets() {
  static const std::vector<Spec> all{
      {.preset = "kitti",
       .range = {{0, -39.68, -3, 69.12, 39.68, 1}},
       .voxel_size = {{0.16, 0.16, 4}},
       .max_points = 32,
       .max_pillars = 40'000,
       .fields = {{"x", "y", "z", "intensity"}}},
      {.preset = "nuscenes",
       .range = {{-51.2, -51.2, -5, 51.2, 51.2, 3}},
       .voxel_size = {{0.2, 0.2, 8}},
       .max_points = 20,
       .max_pillars = 40'000,
       .fields = {{"x", "y", "z", "intensity", "time_lag"}},
       .sweep_min_range = 1},
      {.preset = "waymo",
       .range = {{-74.88, -74.88, -2, 74.88, 74.88, 4}},
       .voxel_size = {{0.32, 0.32, 6}},
       .max_points = 20,
       .max_pillars = 150'000,
       .fields = {{"x", "y", "z", "intensity", "elongation"}}},
      {.preset = "autoware",
       .range = {{-76.8, -76.8, -4, 76.8, 76.8, 6}},
       .voxel_size = {{0.32, 0.32, 10}},
       .max_points = 32,
       .max_pillars = 40'000,
       .fields = {{"x", "y", "z", "time_lag"}},
       .keep_pillars = KeepPillars::front},
      {.preset = "kitti-voxel",
       .range = {{0, -40, -3, 70.4, 40, 1}},
       .voxel_size = {{0.05, 0.05, 0.1}},
       .max_points = 5,
       .max_pillars = 40'000,
       .fields = {{"x", "y", "z", "intensity"}}},
      {.preset = "nuscenes-voxel",
       .range = {{-54, -54, -5, 54, 54, 3}},
       .voxel_size = {{0.075, 0.075, 0.2}},
       .max_points = 10,
       .max_pillars = 160'000,
       .fields = {{"x", "y", "z", "intensity", "time_lag"}},
       .sweep_min_range = 1},
  };
  return all;
}

double height(const std::array<double, 6>& range) { return range[5] - range[2]; }

}  // namespace

std::vector<std::string> preset_names() {
  std::vector<std::string> names;
  for (const Spec& preset : presets()) names.push_back(*preset.preset);
  return names;
}

Spec apply_preset(const Spec& spec) {
  if (!spec.preset) return spec;
  const auto found = std::ranges::find(presets(), spec.preset, &Spec::preset);
  if (found == presets().end()) {
    refuse("preset: ", quote(*spec.preset), " is not one of ", join(preset_names()));
  }
  Spec base = *found;
  double& layer = (*base.voxel_size)[2];
  if (spec.range && layer == height(*base.range)) layer = height(*spec.range);
  return merge(std::move(base), spec);
}

}  // namespace pillarize
