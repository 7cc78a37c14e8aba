#include "pillarize/error.hpp"
#include "pillarize/text.hpp"
#include "training_configs.hpp"

namespace pillarize::io {
namespace {

void set_layout(const Section& model, const ConfigOptions& options, Config& config) {
  const Section args = model.section("args");
  if (const Section vfe = args.section("pillar_vfe"); !vfe.empty()) {
    note_unknown_keys(vfe, "pillar_vfe", "use_norm with_distance use_absolute_xyz num_filters",
                      config);
    set_pillar_layout(config.spec, vfe.flag("use_absolute_xyz", true),
                      vfe.flag("with_distance", false));
  } else if (args.find("mean_vfe")) {
    config.spec.layout = Layout::mean;
  } else if (model.empty()) {
    config.spec.layout = Layout::raw;
  } else {
    require_layout(options, "its model has neither a pillar_vfe nor a mean_vfe");
  }
}

}  // namespace

bool is_opencood(const Section& root) {
  return root.section("preprocess").find("core_method").has_value();
}

Config from_opencood(const Section& root, const ConfigOptions& options) {
  const Section preprocess = root.section("preprocess");
  if (const auto method = preprocess.text("core_method"); method != "SpVoxelPreprocessor") {
    throw InvalidArgument("its preprocessor, " + quote(method) + ", is not SpVoxelPreprocessor");
  }
  const bool training = options.phase == Phase::train;
  const Section args = preprocess.section("args");
  Config config{
      .spec = {.fields = {{"x", "y", "z", "intensity"}}},
      .notes = {"the loader shuffles the points; pillarize keeps their order",
                "the loader drops the points on the vehicle (-1.95 <= x <= 2.95 and |y| <= 1.1) "
                "and those exactly on the range's lower bounds; pillarize keeps them",
                "the loader may move each vehicle's points into the ego vehicle's frame; give "
                "that as the cloud's transform",
                "the loader takes intensity from a .pcd's red byte; for such files use the fields "
                "x,y,z,red and the scale red=1/255"},
      .top_intensity = 1};
  preprocess.copy("cav_lidar_range", config.spec, "range");
  args.copy("voxel_size", config.spec, "voxel_size");
  args.copy("max_points_per_voxel", config.spec, "max_points");
  args.copy(training ? "max_voxel_train" : "max_voxel_test", config.spec, "max_pillars");
  set_layout(root.section("model"), options, config);

  if (training && root.find("data_augment")) {
    config.notes.emplace_back("the loader augments each frame (data_augment); pillarize does not");
  }
  note_unknown_keys(root, "the config",
                    "name sub_name *_dir yaml_parser train_params fusion preprocess data_augment "
                    "postprocess model loss optimizer lr_scheduler",
                    config);
  note_unknown_keys(preprocess, "preprocess", "core_method args cav_lidar_range", config);
  note_unknown_keys(args, "preprocess.args",
                    "voxel_size max_points_per_voxel max_voxel_train max_voxel_test", config);
  return config;
}

}  // namespace pillarize::io
