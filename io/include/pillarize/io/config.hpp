#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "pillarize/spec.hpp"

namespace pillarize::io {

/// Which of a training config's two sets of caps and loader steps to follow.
enum class Phase : std::uint8_t { test, train };

/// What a spec file or a training config says.
struct Config {
  /// Not yet resolved, so that the user's own keys can still be merged in.
  Spec spec;
  /// The columns of the data set's arrays, where they are not simply the spec's fields.
  std::vector<std::string> columns;
  /// A sentence for each step of the original loader that is not reproduced. Show them.
  std::vector<std::string> notes;
  /// The top of the data set's intensity scale, where it is known.
  std::optional<double> top_intensity;
};

/// Reads our own YAML, an OpenPCDet model or data-set YAML, or an Autoware parameter file.
/// Throws InvalidArgument, naming the file and the cause.
Config load_config(const std::filesystem::path& path, Phase phase = Phase::test);

/// The same, for text already read. `path` is where the search for a `_BASE_CONFIG_` starts.
Config parse_config(std::string_view yaml, const std::filesystem::path& path,
                    Phase phase = Phase::test);

/// Reads our own YAML alone, and never opens a file.
Spec parse_spec(std::string_view yaml);

/// Our YAML for the keys that are set. parse_spec() reads it back to the same bits.
std::string to_yaml(const Spec& spec);

/// Every key, for a person to edit. A `grid_size` that follows from the range is left out, so that
/// it cannot outlive a change to it.
std::string to_yaml(const ResolvedSpec& spec);

}  // namespace pillarize::io
