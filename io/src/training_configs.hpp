#pragma once

#include <filesystem>
#include <string>
#include <string_view>
#include <vector>

#include "pillarize/io/config.hpp"
#include "yaml.hpp"

// One reader for each framework. None merges the user's keys into the spec that it returns.
namespace pillarize::io {

bool is_openpcdet(const Section& root);
Config from_openpcdet(const Section& root, const std::filesystem::path& path,
                      const ConfigOptions& options);

bool is_opencood(const Section& root);
Config from_opencood(const Section& root, const ConfigOptions& options);

/// The `ros__parameters` of a ROS 2 parameter file, or an empty section.
Section ros_parameters(const YAML::Node& root);
Config from_autoware(const Section& parameters, const ConfigOptions& options);

/// Notes the section's keys that match none of `known`, which are shell patterns between spaces.
void note_unknown_keys(const Section& section, std::string_view section_name,
                       std::string_view known, Config& config);

/// Throws InvalidArgument, starting with `doubt`, unless the user's keys give the layout.
void require_layout(const ConfigOptions& options, const std::string& doubt);

/// The fields, without x, y and z unless `absolute`, then dm and dc, then any distance.
std::vector<std::string> pillar_channels(const Spec& spec, bool absolute, bool distance);

/// Sets the layout to pillar_channels(), by its name if it has one.
void set_pillar_layout(Spec& spec, bool absolute, bool distance);

/// Makes the grid one layer of the range's height, for code that gives every pillar a z index of 0
/// whatever the voxel's height. Such code still measures dc_z from the middle of the lowest voxel.
void use_one_layer(Spec& spec);

}  // namespace pillarize::io
