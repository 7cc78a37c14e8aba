#include "settings.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "pillarize/io/config.hpp"
#include "pillarize/io/frame_file.hpp"
#include "pillarize/text.hpp"
#include "report/console.hpp"

namespace pillarize::cli {
namespace {

std::optional<double> top_intensity(const std::optional<std::string>& preset) {
  if (preset && preset->starts_with("kitti")) return 1;
  if (preset && preset->starts_with("nuscenes")) return 255;
  return std::nullopt;
}

std::array<double, 3> parse_origin(const std::string& text) {
  const auto origin = parse_numbers("--origin", text);
  if (origin.size() != 3 ||
      !std::ranges::all_of(origin, [](double v) { return std::isfinite(v); })) {
    throw UsageError("--origin takes three finite numbers, X,Y,Z, not '" + text + "'");
  }
  return {origin[0], origin[1], origin[2]};
}

}  // namespace

bool has_spec(const SpecOptions& options) {
  return !options.config.empty() || options.keys != Spec{};
}

Settings settle(const SpecOptions& options, bool with_encoder) try {
  if (!has_spec(options)) {
    throw UsageError("give a spec: --preset (" + join(preset_names()) +
                     "), --config FILE, or --range, --voxel-size and the other keys");
  }
  io::Config config{.spec = options.keys};
  if (!options.config.empty()) {
    config = io::load_config(options.config,
                             {.phase = options.train ? io::Phase::train : io::Phase::test,
                              .loader_steps = io::parse_loader_steps(options.loader_steps),
                              .keys = options.keys});
  }
  const Spec spec = with_encoder ? for_encoder(config.spec) : config.spec;

  Settings settings{
      .spec = options.config.empty() ? resolve(spec)
                                     : io::naming(options.config, [&] { return resolve(spec); }),
      .reading = settle_reading(options),
      .top_intensity = config.top_intensity ? config.top_intensity : top_intensity(spec.preset)};
  settings.reading.columns.spec = settings.spec;
  for (const std::string& note : config.notes) print_note(note);
  return settings;
} catch (const InvalidArgument& error) {
  throw UsageError(error.what());
}

Reading settle_reading(const SpecOptions& options) try {
  Reading reading;
  for (const auto name : split(options.columns)) reading.columns.given.emplace_back(name);
  if (std::ranges::count(reading.columns.given, "") > 0) {
    throw UsageError("--columns has an empty name in '" + options.columns + "'");
  }
  if (!options.transform.empty()) {
    reading.transform = io::to_transform(parse_numbers("--transform", options.transform));
  }
  if (!options.origin.empty()) {
    Cloud placed{.transform = reading.transform};
    placed.move_origin(parse_origin(options.origin));
    reading.transform = placed.transform;
  }
  return reading;
} catch (const InvalidArgument& error) {
  throw UsageError(std::string("--transform: ") + error.what());
}

std::vector<double> parse_numbers(std::string_view flag, std::string_view text) {
  std::vector<double> numbers;
  for (const std::string_view item : split(text)) {
    const auto number = to_number<double>(item);
    if (!number) throw UsageError(fmt::format("{} has '{}', which is not a number", flag, item));
    numbers.push_back(*number);
  }
  return numbers;
}

}  // namespace pillarize::cli
