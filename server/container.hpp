#pragma once

#include <filesystem>

#include "server/config.hpp"

namespace pillarize::server {

/// The default settings, lowered to fit the memory and CPU limits of a version 2 control group, so
/// that overload is refused before the kernel kills the server for it.
Config defaults_within(const std::filesystem::path& control_group);

}  // namespace pillarize::server
