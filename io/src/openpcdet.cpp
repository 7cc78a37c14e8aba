#include <algorithm>
#include <array>
#include <system_error>

#include "pillarize/io/file.hpp"
#include "pillarize/text.hpp"
#include "training_configs.hpp"

namespace pillarize::io {
namespace {

namespace fs = std::filesystem;
using Names = std::vector<std::string>;

enum class Vfe : std::uint8_t {
  none,
  unknown,
  pillars,
  mean,
  dynamic_pillars,
  dynamic_pillars_2d,
  dynamic_voxels,
  dynamic_mean,
};

constexpr std::array<std::pair<std::string_view, Vfe>, 6> encoders{{
    {"PillarVFE", Vfe::pillars},
    {"MeanVFE", Vfe::mean},
    {"DynPillarVFE", Vfe::dynamic_pillars},
    {"DynamicPillarVFESimple2D", Vfe::dynamic_pillars_2d},
    {"DynamicVoxelVFE", Vfe::dynamic_voxels},
    {"DynMeanVFE", Vfe::dynamic_mean},
}};

constexpr std::array<std::string_view, 8> data_sets{
    "KittiDataset", "NuScenesDataset", "WaymoDataset", "PandasetDataset",
    "LyftDataset",  "ONCEDataset",     "Argo2Dataset", "CustomDataset"};

constexpr std::size_t max_steps = 64;

/// Loader steps that leave alone the points in range.
constexpr std::array<std::string_view, 6> harmless_steps{"mask_points_and_boxes_outside_range",
                                                         "transform_points_to_voxels_placeholder",
                                                         "calculate_grid_size",
                                                         "downsample_depth_map",
                                                         "image_normalize",
                                                         "image_calibrate"};

// The keys that are read here, then those that only concern paths, labels, images or training.
const std::string model_file_keys = "_BASE_CONFIG_ DATA_CONFIG MODEL CLASS_NAMES OPTIMIZATION HOOK";
const std::string data_keys =
    "_BASE_CONFIG_ DATASET POINT_CLOUD_RANGE POINT_FEATURE_ENCODING DATA_PROCESSOR DATA_AUGMENTOR "
    "FOV_POINTS_ONLY MAX_SWEEPS SEQUENCE_CONFIG SHIFT_COOR POINTS_TANH_DIM LIDAR_DEVICE "
    "DISABLE_NLZ_FLAG_ON_POINTS "
    "DATA_PATH CLOUD_DATA_PATH INFO_PATH ROI_BOXES_PATH DATA_SPLIT VERSION PROCESSED_DATA_TAG "
    "SEQUENCES SAMPLED_INTERVAL USE_SHARED_MEMORY SHARED_MEMORY_FILE_LIMIT GET_ITEM_LIST "
    "CAMERA_CONFIG BALANCED_RESAMPLING FILTER_MIN_POINTS_IN_GT FILTER_EMPTY_BOXES_FOR_TRAIN "
    "SET_NAN_VELOCITY_TO_ZEROS PRED_VELOCITY TRAIN_WITH_SPEED USE_PREDBOX INFO_WITH_FAKELIDAR "
    "MAP_CLASS_TO_KITTI TRAINING_CATEGORIES EVAL_LYFT_IOU_LIST";
constexpr std::string_view step_keys =
    "NAME VOXEL_SIZE MAX_POINTS_PER_VOXEL MAX_NUMBER_OF_VOXELS DOUBLE_FLIP SHUFFLE_ENABLED "
    "REMOVE_OUTSIDE_BOXES USE_CENTER_TO_FILTER STRICT_MASK min_num_corners DOWNSAMPLE_FACTOR mean "
    "std";
constexpr std::string_view vfe_keys =
    "NAME USE_ABSLOTE_XYZ WITH_DISTANCE USE_NORM NUM_FILTERS USE_CLUSTER_XYZ";

bool is_dynamic(Vfe vfe) { return vfe >= Vfe::dynamic_pillars; }

std::string_view name_of(Phase phase) { return phase == Phase::train ? "train" : "test"; }

/// OpenPCDet looks in its working directory, tools/, which is some folder above the config.
fs::path find_base(const fs::path& base, const fs::path& config) {
  std::error_code error;
  for (const fs::path& start :
       {fs::absolute(config, error).lexically_normal(), fs::weakly_canonical(config, error)}) {
    for (fs::path folder = start; folder.has_relative_path();) {
      folder = folder.parent_path();
      if (fs::is_regular_file(folder / base, error)) return folder / base;
    }
  }
  if (fs::is_regular_file(base, error)) return base;
  throw InvalidArgument("its _BASE_CONFIG_, " + base.string() +
                        ", is not under the working directory or any folder above the file");
}

/// As in OpenPCDet, a base that a base names is not followed.
Section with_base(Section section, const fs::path& config) {
  if (!section.find("_BASE_CONFIG_")) return section;
  const fs::path base = find_base(section.text("_BASE_CONFIG_"), config);
  const Bytes file = read_file(base, Pool(), max_yaml_bytes);
  section.add_base(naming(base, [&] { return parse_yaml(file.text()); }));
  return section;
}

Vfe vfe_of(const Section& model, const ConfigOptions& options) {
  if (model.empty()) return Vfe::none;
  const Section vfe = model.section("VFE");
  if (vfe.empty()) {
    require_layout(options, "its MODEL has no VFE");
    return Vfe::unknown;
  }
  const std::string name = vfe.text("NAME");
  Names known;
  for (const auto& [each, kind] : encoders) {
    if (each == name) return kind;
    known.emplace_back(each);
  }
  require_layout(options, "its encoder, " + quote(name) + ", is not one of " + join(known));
  return Vfe::unknown;
}

std::string data_set_of(const Section& data) {
  return data.find("DATASET") ? data.text("DATASET") : "";
}

/// Whether the loader works out each point's time, so that its files have something else there.
bool computes_time(const Section& data) {
  const std::string name = data_set_of(data);
  return name == "NuScenesDataset" || name == "LyftDataset" || name == "WaymoDataset" ||
         data.find("MAX_SWEEPS") || data.find("SEQUENCE_CONFIG");
}

void read_fields(const Section& data, Config& config) {
  const Section encoding = data.section("POINT_FEATURE_ENCODING");
  if (encoding.empty()) throw InvalidArgument("it has no POINT_FEATURE_ENCODING");
  if (const auto type = encoding.text("encoding_type"); type != "absolute_coordinates_encoding") {
    throw InvalidArgument("its encoding_type, " + quote(type) +
                          ", is not absolute_coordinates_encoding");
  }
  Spec& spec = config.spec;
  Names& fields = spec.fields.emplace(Names{"x", "y", "z"});
  for (const std::string& name : scalars(encoding.at("used_feature_list"), "used_feature_list")) {
    if (name == "x" || name == "y" || name == "z") continue;
    const bool is_time = !spec.time_field && (name == "timestamp" || name == "time");
    if (is_time) spec.time_field = name;
    fields.push_back(is_time ? "time_lag" : name);
  }
  Names columns = scalars(encoding.at("src_feature_list"), "src_feature_list");
  if (std::ranges::count(fields, "time_lag") > 0 ? !computes_time(data) : columns != fields) {
    spec.default_columns = std::move(columns);
  }
  if (encoding.flag("filter_sweeps", false)) {
    config.notes.emplace_back("the loader drops sweeps past max_sweeps; pillarize uses all given");
  }
  note_unknown_keys(encoding, "POINT_FEATURE_ENCODING",
                    "encoding_type used_feature_list src_feature_list filter_sweeps max_sweeps",
                    config);
}

/// The fields in use among those that Waymo's loader passes through tanh.
Names tanh_fields(const Section& data, const Spec& spec) {
  const auto stated = data.find("POINTS_TANH_DIM");
  if (!stated && data_set_of(data) != "WaymoDataset") return {};
  const Names columns =
      scalars(data.section("POINT_FEATURE_ENCODING").at("src_feature_list"), "src_feature_list");
  Names fields;
  for (const std::string& index : stated ? scalars(*stated, "POINTS_TANH_DIM") : Names{"3"}) {
    const std::size_t column = to_number<std::size_t>(index).value_or(columns.size());
    if (stated && (column < 3 || column >= columns.size())) {
      throw InvalidArgument("POINTS_TANH_DIM: " + quote(index) + " is not a column after z");
    }
    if (column >= columns.size()) continue;
    const std::string name = columns[column] == spec.time_field ? "time_lag" : columns[column];
    if (std::ranges::count(*spec.fields, name) > 0) fields.push_back(name);
  }
  return fields;
}

/// The loader's steps that change values.
void read_value_steps(const Section& data, const ConfigOptions& options, Config& config) {
  Names steps;
  Spec keys;
  const Spec spec = merge(config.spec, options.keys);
  if (data.find("SHIFT_COOR")) data.copy("SHIFT_COOR", keys, "shift");
  if (keys.shift && *keys.shift != std::array<double, 3>{}) {
    steps.push_back("shifts the points by " + join(*keys.shift) + " (SHIFT_COOR)");
  }
  if (const Names fields = tanh_fields(data, spec); !fields.empty()) {
    steps.push_back("applies tanh to " + join(fields));
    keys.tanh = fields;
  }
  if (data_set_of(data) == "PandasetDataset" && options.loader_steps != LoaderSteps::done) {
    throw InvalidArgument(
        "PandaSet's loader takes one LiDAR's points from the world's axes to the vehicle's, with x "
        "forward and y left, and divides intensity by 255. pillarize has no pose to apply that "
        "with. Set loader_steps (--loader-steps) to 'done', and give points that have been through "
        "it, or else give each cloud that transform and set scale to intensity=1/255");
  }
  if (should_apply(steps, options.loader_steps)) config.spec = merge(config.spec, keys);
}

void read_steps(const Section& data, Vfe vfe, Phase phase, Config& config) {
  const YAML::Node steps = data.at("DATA_PROCESSOR");
  if (!steps.IsSequence() || steps.size() > max_steps) {
    throw InvalidArgument("DATA_PROCESSOR must be a list of at most " + to_text(max_steps) +
                          " steps");
  }
  for (const auto& node : steps) {
    const Section step(node);
    const std::string name = step.text("NAME");
    const bool voxelizes = name == "transform_points_to_voxels";
    if (name.starts_with("transform_points_to_voxels") || name == "calculate_grid_size") {
      step.copy("VOXEL_SIZE", config.spec, "voxel_size");
    }
    if (voxelizes && !is_dynamic(vfe)) {
      step.copy("MAX_POINTS_PER_VOXEL", config.spec, "max_points");
      if (const Section caps = step.section("MAX_NUMBER_OF_VOXELS"); caps.empty()) {
        step.copy("MAX_NUMBER_OF_VOXELS", config.spec, "max_pillars");
      } else {
        caps.copy(name_of(phase), config.spec, "max_pillars");
      }
      if (step.flag("DOUBLE_FLIP", false)) {
        config.notes.emplace_back(
            "the loader adds three flipped copies of each frame (DOUBLE_FLIP)");
      }
    } else if (name == "shuffle_points") {
      if (step.section("SHUFFLE_ENABLED").flag(name_of(phase), false)) {
        config.notes.emplace_back("the loader shuffles the points; pillarize keeps their order");
      }
    } else if (!voxelizes && std::ranges::count(harmless_steps, name) == 0) {
      config.notes.push_back("the loader's step " + quote(name) + " is not reproduced");
      continue;
    }
    note_unknown_keys(step, name, step_keys, config);
  }
  if (!config.spec.voxel_size) {
    throw InvalidArgument("its DATA_PROCESSOR has no transform_points_to_voxels step");
  }
  if ((vfe == Vfe::pillars || vfe == Vfe::mean) && !config.spec.max_points) {
    throw InvalidArgument("its encoder takes voxels, which its DATA_PROCESSOR does not make");
  }
}

void set_layout(const Section& settings, Vfe vfe, Config& config) {
  Spec& spec = config.spec;
  const bool absolute = settings.flag("USE_ABSLOTE_XYZ", true);
  const bool distance = settings.flag("WITH_DISTANCE", false);
  if (vfe != Vfe::unknown) note_unknown_keys(settings, "VFE", vfe_keys, config);
  if (vfe == Vfe::pillars) {
    set_pillar_layout(spec, absolute, distance);
  } else if (vfe == Vfe::mean) {
    spec.layout = Layout::mean;
  } else if (spec.max_points) {
    spec.layout = Layout::raw;
  } else {
    spec.layout = Layout::dynamic;
    config.notes.emplace_back(
        "a dynamic encoder sorts its pillars by cell; pillarize numbers them by first appearance");
  }
  if (vfe == Vfe::dynamic_pillars || vfe == Vfe::dynamic_voxels) {
    spec.encoder_channels = pillar_channels(spec, absolute, distance);
  } else if (vfe == Vfe::dynamic_pillars_2d) {
    Names& channels = spec.encoder_channels.emplace(Names{"dc_x", "dc_y", "dc_z"});
    channels.insert(channels.end(), spec.fields->begin() + (absolute ? 0 : 3), spec.fields->end());
    if (distance) channels.emplace_back("distance");
  }
  if (vfe == Vfe::dynamic_pillars || vfe == Vfe::dynamic_pillars_2d) {
    // These encoders neither index z nor test it.
    spec.clip_z = false;
    use_one_layer(spec);
  }
}

/// What each data set's own loader does before the steps that the config lists.
void read_data_set(const Section& data, Phase phase, Config& config) {
  const std::string name = data_set_of(data);
  const auto note = [&](const std::string& text) { config.notes.push_back("the loader " + text); };
  const std::string sweeps = data.find("MAX_SWEEPS") ? data.text("MAX_SWEEPS") : "1";

  if (!name.empty() && std::ranges::count(data_sets, name) == 0) {
    note("of the data set " + quote(name) + " is not known, and none of its steps is reproduced");
  }
  if (data.flag("FOV_POINTS_ONLY", false)) {
    note("crops the scan to the camera's view (FOV_POINTS_ONLY); pillarize takes it whole");
  }
  if (sweeps != "1") note("gathers " + sweeps + " sweeps; give them as the clouds of one frame");
  if (name == "NuScenesDataset" || name == "LyftDataset") config.spec.sweep_min_range = 1;
  if (const Section sequence = data.section("SEQUENCE_CONFIG"); sequence.flag("ENABLED", false)) {
    note("gathers past frames (SEQUENCE_CONFIG); give them as the clouds of one frame");
    note_unknown_keys(sequence, "SEQUENCE_CONFIG", "ENABLED SAMPLE_OFFSET", config);
    config.spec.sweep_min_range = 1;
    config.spec.min_range_after_transform = true;
  }
  if (name == "KittiDataset" || name == "PandasetDataset") config.top_intensity = 1;
  if (name == "NuScenesDataset") config.top_intensity = 255;
  if (name == "LyftDataset") {
    note("drops past sweeps' points within 1.5 m in x and 1 m in y; pillarize uses 1 m in both");
  } else if (name == "WaymoDataset" && !data.flag("DISABLE_NLZ_FLAG_ON_POINTS", false)) {
    note("drops points in no-label zones; pillarize keeps them");
  }
  if (phase == Phase::train && data.find("DATA_AUGMENTOR")) {
    note("augments each frame (DATA_AUGMENTOR); pillarize does not");
  }
}

}  // namespace

bool is_openpcdet(const Section& root) {
  return root.find("DATA_CONFIG") || root.find("DATA_PROCESSOR") || root.find("_BASE_CONFIG_") ||
         root.find("POINT_CLOUD_RANGE");
}

Config from_openpcdet(const Section& root, const fs::path& path, const ConfigOptions& options) {
  const Section top = with_base(root, path);
  const bool nested = top.find("DATA_CONFIG").has_value();
  const Section data = nested ? with_base(top.section("DATA_CONFIG"), path) : top;
  const Section model = with_base(top.section("MODEL"), path);
  const Vfe vfe = vfe_of(model, options);

  Config config;
  data.copy("POINT_CLOUD_RANGE", config.spec, "range");
  read_data_set(data, options.phase, config);
  read_fields(data, config);
  read_steps(data, vfe, options.phase, config);
  set_layout(model.section("VFE"), vfe, config);
  read_value_steps(data, options, config);
  if (nested) note_unknown_keys(data, "DATA_CONFIG", data_keys, config);
  note_unknown_keys(top, "the config", nested ? model_file_keys : model_file_keys + " " + data_keys,
                    config);
  return config;
}

}  // namespace pillarize::io
