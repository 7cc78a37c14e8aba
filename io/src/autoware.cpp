#include <cmath>

#include "pillarize/error.hpp"
#include "pillarize/inspect.hpp"
#include "pillarize/limits.hpp"
#include "pillarize/spec_keys.hpp"
#include "pillarize/text.hpp"
#include "training_configs.hpp"

namespace pillarize::io {
namespace {

/// The nodes fix the points in a pillar in their code.
constexpr std::int64_t centerpoint_max_points = 32;
constexpr std::int64_t transfusion_max_points = 20;

/// The keys that are read here, then those that only concern files, cameras or detections.
constexpr std::string_view known_keys =
    "model_params point_cloud_range voxel_size max_voxel_size point_feature_size "
    "encoder_in_feature_size voxels_num max_points_per_voxel use_intensity densification_* "
    "version *_path trt_precision cloud_capacity class_names downsample_factor out_size_factor "
    "num_proposals has_variance has_twist *threshold* *_nms_* post_process_params sensor_fusion "
    "[dxyz]_bound num_cameras num_depth_features *image* img_aug_scale_[xy] roi_* features_*";

void read_centerpoint(const Section& model, const ConfigOptions& options, Spec& spec) {
  const std::string features = model.text("point_feature_size");
  const std::string channels = model.text("encoder_in_feature_size");
  if (features == "4") spec.fields = {"x", "y", "z", "time_lag"};
  if (features == "5") spec.fields = {"x", "y", "z", "intensity", "time_lag"};
  if (!spec.fields && !options.keys.fields) {
    throw InvalidArgument("its encoder has a point_feature_size of " + quote(features) +
                          ", not 4 or 5; give its fields (--fields) and its layout");
  }
  if (features == "4" && channels == "9") {
    spec.layout = Layout::pointpillars;
  } else if ((features == "4" && channels == "10") || (features == "5" && channels == "11")) {
    spec.layout = Layout::openpcdet;
  } else {
    require_layout(options, "its encoder, with point_feature_size " + quote(features) +
                                " and encoder_in_feature_size " + quote(channels) +
                                ", is not one of centerpoint's: 4 and 9, 4 and 10, or 5 and 11");
  }
  spec.max_points = centerpoint_max_points;
  model.copy("max_voxel_size", spec, "max_pillars");
  spec.keep_pillars = KeepPillars::front;
}

/// TransFusion and BEVFusion, whose engines take undecorated points.
void read_fusion(const Section& model, Spec& spec) {
  const auto counts = scalars(model.at("voxels_num"), "voxels_num");
  if (counts.size() != 3) throw InvalidArgument("voxels_num must be a list of three counts");
  set_key(spec, "max_pillars", counts.back());
  spec.fields = {"x", "y", "z", "intensity", "time_lag"};
  spec.layout = Layout::raw;
  spec.max_points = transfusion_max_points;
  if (!model.find("max_points_per_voxel")) return;
  model.copy("max_points_per_voxel", spec, "max_points");
  if (!model.flag("use_intensity", true)) spec.fields = {"x", "y", "z", "time_lag"};
}

/// Autoware truncates the number of cells, where training rounds it.
void note_truncated_grid(Config& config) {
  const auto& range = *config.spec.range;
  for (std::size_t axis = 0; axis < 3; ++axis) {
    const auto [cells, rounded] =
        axis_cells(range[axis], range[axis + 3], (*config.spec.voxel_size)[axis]);
    const bool sound = cells >= 1 && cells < limits::cells_per_axis;
    if (!sound || std::trunc(cells) == rounded) continue;
    config.notes.push_back("the node truncates the grid to " +
                           std::to_string(static_cast<int>(cells)) + " cells in " + "xyz"[axis] +
                           "; pillarize rounds it, as training does, unless grid_size is given");
  }
}

}  // namespace

Section ros_parameters(const YAML::Node& root) {
  Section parameters;
  for (const auto& node : root) {
    if (const auto found = Section(node.second).find("ros__parameters"))
      parameters.add_base(*found);
  }
  return parameters;
}

Config from_autoware(const Section& parameters, const ConfigOptions& options) {
  const Section model =
      parameters.find("model_params") ? parameters.section("model_params") : parameters;
  if (!model.find("point_cloud_range")) {
    throw InvalidArgument(
        "it has no point_cloud_range; Autoware keeps the grid in the model's "
        "ml_package.param.yaml");
  }
  Config config;
  model.copy("point_cloud_range", config.spec, "range");
  model.copy("voxel_size", config.spec, "voxel_size");
  if (model.find("max_voxel_size")) {
    read_centerpoint(model, options, config.spec);
  } else if (model.find("voxels_num")) {
    read_fusion(model, config.spec);
  } else {
    throw InvalidArgument(
        "it has neither lidar_centerpoint's max_voxel_size nor the voxels_num of lidar_transfusion "
        "and bevfusion");
  }
  config.notes = {
      "the node adds past sweeps (densification); give them as the clouds of one frame"};
  // Only BEVFusion has this key, and 3D cells.
  if (!model.find("max_points_per_voxel")) {
    use_one_layer(config.spec);
    config.notes.insert(config.notes.end(),
                        {"the node shuffles the points; pillarize keeps their order",
                         "the node clamps a point on the top edge into the last cell; pillarize "
                         "drops it, as training does"});
  }
  note_unknown_keys(parameters, "ros__parameters", known_keys, config);
  if (parameters.find("model_params")) note_unknown_keys(model, "model_params", known_keys, config);
  note_truncated_grid(config);
  return config;
}

}  // namespace pillarize::io
