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

/// What to do about a data loader's steps that change the points' values, such as a shift or tanh.
enum class LoaderSteps : std::uint8_t {
  unstated,  ///< A config that has such steps is refused.
  apply,     ///< The points are as the loader reads them, and the spec does the steps.
  done,      ///< The points have been through them.
};

struct ConfigOptions {
  Phase phase = Phase::test;
  LoaderSteps loader_steps = LoaderSteps::unstated;
  /// The user's own keys, which override the file's. With a layout among them, the config's
  /// encoder need not be a known one.
  Spec keys{};
};

/// What a spec file or a training config says.
struct Config {
  Spec spec;
  /// A sentence for each key or loader step that is not known or not reproduced. Show them.
  std::vector<std::string> notes;
  /// The top of the data set's intensity scale, where it is known.
  std::optional<double> top_intensity;
};

/// Reads a spec file, a YAML config of OpenPCDet or OpenCOOD, or an Autoware parameter file.
/// Throws InvalidArgument, naming the file and the cause.
Config load_config(const std::filesystem::path& path, const ConfigOptions& options = {});

/// The same, for text already read. `path` is where the search for a `_BASE_CONFIG_` starts.
Config parse_config(std::string_view yaml, const std::filesystem::path& path,
                    const ConfigOptions& options = {});

/// From "apply" or "done". Empty text is `unstated`.
LoaderSteps parse_loader_steps(std::string_view text);

/// Whether the spec is to do `steps`, each a phrase such as "applies tanh to intensity". Throws
/// InvalidArgument, explaining the choice, if there are any and it is unstated.
bool should_apply(const std::vector<std::string>& steps, LoaderSteps choice);

/// Reads our own YAML alone, and never opens a file.
Spec parse_spec(std::string_view yaml);

/// Our YAML for the keys that are set. parse_spec() reads it back to the same bits.
std::string to_yaml(const Spec& spec);

/// Every key, for a person to edit. A `grid_size` that follows from the range is left out, so that
/// it cannot outlive a change to it.
std::string to_yaml(const ResolvedSpec& spec);

}  // namespace pillarize::io
