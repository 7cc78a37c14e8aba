#pragma once

#include <filesystem>

#include "pillarize/io/config.hpp"
#include "yaml.hpp"

namespace pillarize::io {

bool is_openpcdet(const Section& root);
Config from_openpcdet(const Section& root, const std::filesystem::path& path, Phase phase);

/// The `ros__parameters` of a ROS 2 parameter file, or an empty section.
Section ros_parameters(const YAML::Node& root);
Config from_autoware(const Section& parameters);

}  // namespace pillarize::io
