#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "options.hpp"
#include "pillarize/cloud.hpp"
#include "pillarize/io/cloud_file.hpp"
#include "pillarize/outline.hpp"
#include "pillarize/spec.hpp"

namespace pillarize::cli {

/// How files become clouds.
struct Reading {
  io::Columns columns{};
  /// Applied to every cloud, after any transform of its own.
  std::optional<Transform> transform{};
};

struct Settings {
  ResolvedSpec spec;
  Reading reading;
  /// The top of the intensity scale that the preset's or config's data set has.
  std::optional<double> top_intensity;
  /// What an encoder adds to the result, and the checksum of its weights.
  Outputs outputs{};
  std::uint32_t weights_checksum = 0;
};

[[nodiscard]] bool has_spec(const SpecOptions& options);

/// Prints a config's notes. Both throw UsageError.
Settings settle(const SpecOptions& options, bool with_encoder = false);
Reading settle_reading(const SpecOptions& options);

/// The comma-separated numbers of a flag. Throws UsageError.
std::vector<double> parse_numbers(std::string_view flag, std::string_view text);

}  // namespace pillarize::cli
