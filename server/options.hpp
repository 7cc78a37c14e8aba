#pragma once

#include <variant>

#include "server/config.hpp"

namespace pillarize::server {

/// Reads flags, then PILLARIZE_* variables, then the --config file, the first of which wins, and
/// sets up the log. After --help or wrong usage it gives an exit status instead. Throws Error if a
/// file that it names cannot be used.
std::variant<Config, int> read_options(int argc, const char* const* argv);

}  // namespace pillarize::server
