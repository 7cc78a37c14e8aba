#include "training_configs.hpp"

#include <fnmatch.h>

#include <algorithm>

#include "pillarize/error.hpp"
#include "pillarize/text.hpp"

namespace pillarize::io {

LoaderSteps parse_loader_steps(std::string_view text) {
  if (text.empty()) return LoaderSteps::unstated;
  if (text == "apply") return LoaderSteps::apply;
  if (text == "done") return LoaderSteps::done;
  throw InvalidArgument("loader_steps: " + quote(text) + " is not one of apply, done");
}

bool should_apply(const std::vector<std::string>& steps, LoaderSteps choice) {
  if (!steps.empty() && choice == LoaderSteps::unstated) {
    throw InvalidArgument(
        "the config's data loader " + join(steps, " and ") +
        ", and your points may or may not have been through it. Set loader_steps (--loader-steps) "
        "to 'apply' if they are as the loader reads them, and pillarize will do the same, or to "
        "'done' if that has been done to them already");
  }
  return choice == LoaderSteps::apply;
}

void note_unknown_keys(const Section& section, std::string_view section_name,
                       std::string_view known, Config& config) {
  const auto patterns = split(known, ' ');
  std::vector<std::string> unknown;
  for (const std::string& key : section.keys()) {
    const auto matches = [&](std::string_view pattern) {
      return fnmatch(std::string(pattern).c_str(), key.c_str(), 0) == 0;
    };
    if (std::ranges::none_of(patterns, matches)) unknown.push_back(quote(key));
  }
  if (unknown.empty()) return;
  config.notes.push_back("pillarize does not know " + join(unknown) + " in " +
                         std::string(section_name) + ", and reproduces no effect on the points");
}

void require_layout(const ConfigOptions& options, const std::string& doubt) {
  if (options.keys.layout || options.keys.channels) return;
  throw InvalidArgument(doubt +
                        "; give the layout (--layout), which is raw for a model that keeps its "
                        "own encoder");
}

std::vector<std::string> pillar_channels(const Spec& spec, bool absolute, bool distance) {
  std::vector<std::string> channels(spec.fields->begin() + (absolute ? 0 : 3), spec.fields->end());
  channels.insert(channels.end(), {"dm_x", "dm_y", "dm_z", "dc_x", "dc_y", "dc_z"});
  if (distance) channels.emplace_back("distance");
  return channels;
}

void set_pillar_layout(Spec& spec, bool absolute, bool distance) {
  if (absolute && !distance) {
    spec.layout = Layout::openpcdet;
  } else {
    spec.channels = pillar_channels(spec, absolute, distance);
  }
}

void use_one_layer(Spec& spec) {
  const double bottom = (*spec.range)[2];
  const double height = (*spec.range)[5] - bottom;
  double& size = (*spec.voxel_size)[2];
  if (static_cast<float>(size) == static_cast<float>(height)) return;
  spec.centre_z = size / 2 + bottom;
  size = height;
}

}  // namespace pillarize::io
