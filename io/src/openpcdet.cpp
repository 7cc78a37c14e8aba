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

enum class Encoder : std::uint8_t { none, pillars, mean, dynamic_pillars, dynamic_voxels };

constexpr std::array<std::pair<std::string_view, Encoder>, 6> encoders{{
    {"PillarVFE", Encoder::pillars},
    {"MeanVFE", Encoder::mean},
    {"DynPillarVFE", Encoder::dynamic_pillars},
    {"DynamicPillarVFESimple2D", Encoder::dynamic_pillars},
    {"DynMeanVFE", Encoder::dynamic_voxels},
    {"DynamicVoxelVFE", Encoder::dynamic_voxels},
}};

/// Loader steps that leave alone the points in range.
constexpr std::array<std::string_view, 4> harmless_steps{"mask_points_and_boxes_outside_range",
                                                         "downsample_depth_map", "image_normalize",
                                                         "image_calibrate"};

bool is_dynamic(Encoder encoder) {
  return encoder == Encoder::dynamic_pillars || encoder == Encoder::dynamic_voxels;
}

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

Encoder encoder_of(const Section& model) {
  if (model.empty()) return Encoder::none;
  const Section vfe = model.section("VFE");
  if (vfe.empty()) throw InvalidArgument("its MODEL has no VFE, so it does not take voxels");
  const std::string name = vfe.text("NAME");
  Names known;
  for (const auto& [each, encoder] : encoders) {
    if (each == name) return encoder;
    known.emplace_back(each);
  }
  throw InvalidArgument("its encoder, " + quote(name) + ", is not one of " + join(known));
}

/// x, y, z and the other features of a list, under our names.
Names features(const Section& encoding, std::string_view key) {
  Names names{"x", "y", "z"};
  for (const std::string& name : scalars(encoding.at(key), key)) {
    if (name == "x" || name == "y" || name == "z") continue;
    names.push_back(name == "timestamp" || name == "time" ? "time_lag" : name);
  }
  return names;
}

void read_fields(const Section& data, Config& config) {
  const Section encoding = data.section("POINT_FEATURE_ENCODING");
  if (encoding.empty()) throw InvalidArgument("it has no POINT_FEATURE_ENCODING");
  if (const auto type = encoding.text("encoding_type"); type != "absolute_coordinates_encoding") {
    throw InvalidArgument("its encoding_type, " + quote(type) +
                          ", is not absolute_coordinates_encoding");
  }
  const Names used = features(encoding, "used_feature_list");
  Names source = features(encoding, "src_feature_list");
  if (source != used && std::ranges::count(used, "time_lag") == 0) {
    // Unused, the column needs no promise that it holds a time lag.
    std::ranges::replace(source, "time_lag", "time");
    config.columns = std::move(source);
  }
  config.spec.fields = used;
  if (encoding.flag("filter_sweeps", false)) {
    config.notes.emplace_back("the loader drops sweeps past max_sweeps; pillarize uses all given");
  }
}

void read_steps(const Section& data, Encoder encoder, Phase phase, Config& config) {
  const YAML::Node steps = data.at("DATA_PROCESSOR");
  if (!steps.IsSequence()) throw InvalidArgument("DATA_PROCESSOR must be a list of steps");
  for (const auto& node : steps) {
    const Section step(node);
    const std::string name = step.text("NAME");
    if (name.starts_with("transform_points_to_voxels") || name == "calculate_grid_size") {
      step.copy("VOXEL_SIZE", config.spec, "voxel_size");
      if (name != "transform_points_to_voxels" || is_dynamic(encoder)) continue;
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
      if (!step.section("SHUFFLE_ENABLED").flag(name_of(phase), false)) continue;
      config.notes.emplace_back("the loader shuffles the points; pillarize keeps their order");
    } else if (std::ranges::count(harmless_steps, name) == 0) {
      config.notes.push_back("the loader's step " + quote(name) + " is not reproduced");
    }
  }
  if (!config.spec.voxel_size) {
    throw InvalidArgument("its DATA_PROCESSOR has no transform_points_to_voxels step");
  }
  if (encoder != Encoder::none && !is_dynamic(encoder) && !config.spec.max_points) {
    throw InvalidArgument("its encoder takes voxels, which its DATA_PROCESSOR does not make");
  }
}

void set_pillar_channels(const Section& vfe, Spec& spec) {
  const bool absolute = vfe.flag("USE_ABSLOTE_XYZ", true);
  const bool distance = vfe.flag("WITH_DISTANCE", false);
  if (absolute && !distance) {
    spec.layout = Layout::openpcdet;
    return;
  }
  Names channels(spec.fields->begin() + (absolute ? 0 : 3), spec.fields->end());
  channels.insert(channels.end(), {"dm_x", "dm_y", "dm_z", "dc_x", "dc_y", "dc_z"});
  if (distance) channels.emplace_back("distance");
  spec.channels = channels;
}

void set_layout(const Section& vfe, Encoder encoder, Config& config) {
  Spec& spec = config.spec;
  if (encoder == Encoder::pillars) {
    set_pillar_channels(vfe, spec);
  } else if (encoder == Encoder::mean) {
    spec.layout = Layout::mean;
  } else if (spec.max_points) {
    spec.layout = Layout::raw;
  } else {
    spec.layout = Layout::dynamic;
    config.notes.emplace_back(
        "a dynamic encoder sorts its pillars by cell; pillarize numbers them by first appearance");
  }
  if (encoder == Encoder::dynamic_pillars) {
    // These encoders never look at z, whatever VOXEL_SIZE says of it.
    spec.clip_z = false;
    (*spec.voxel_size)[2] = (*spec.range)[5] - (*spec.range)[2];
  }
}

/// What each data set's own loader does before the steps that the config lists.
void read_data_set(const Section& data, Phase phase, Config& config) {
  const std::string name = data.find("DATASET") ? data.text("DATASET") : "";
  const auto note = [&](const std::string& text) { config.notes.push_back("the loader " + text); };
  const bool sequence = data.section("SEQUENCE_CONFIG").flag("ENABLED", false);
  const std::string sweeps = data.find("MAX_SWEEPS") ? data.text("MAX_SWEEPS") : "1";

  if (data.flag("FOV_POINTS_ONLY", false)) {
    note("crops the scan to the camera's view (FOV_POINTS_ONLY); pillarize takes it whole");
  }
  if (sweeps != "1") note("gathers " + sweeps + " sweeps; give them as the clouds of one frame");
  if (sequence) note("gathers past frames (SEQUENCE_CONFIG); give them as the clouds of one frame");
  if (sequence || name == "NuScenesDataset" || name == "LyftDataset") {
    config.spec.sweep_min_range = 1;
  }
  if (name == "KittiDataset" || name == "PandasetDataset") config.top_intensity = 1;
  if (name == "NuScenesDataset") config.top_intensity = 255;
  if (name == "LyftDataset") {
    note("drops past sweeps' points within 1.5 m in x and 1 m in y; pillarize uses 1 m in both");
  } else if (name == "PandasetDataset") {
    note("divides intensity by 255 and turns the axes to x forward, y left; pillarize does not");
  } else if (name == "WaymoDataset") {
    note(data.find("POINTS_TANH_DIM") ? "applies tanh to POINTS_TANH_DIM; pillarize does not"
                                      : "applies tanh to intensity; pillarize does not");
    if (!data.flag("DISABLE_NLZ_FLAG_ON_POINTS", false)) {
      note("drops points in no-label zones; pillarize keeps them");
    }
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

Config from_openpcdet(const Section& root, const fs::path& path, Phase phase) {
  const Section top = with_base(root, path);
  const Section data = top.find("DATA_CONFIG") ? with_base(top.section("DATA_CONFIG"), path) : top;
  const Section model = with_base(top.section("MODEL"), path);
  const Encoder encoder = encoder_of(model);

  Config config;
  data.copy("POINT_CLOUD_RANGE", config.spec, "range");
  read_data_set(data, phase, config);
  read_fields(data, config);
  read_steps(data, encoder, phase, config);
  set_layout(model.section("VFE"), encoder, config);
  return config;
}

}  // namespace pillarize::io
