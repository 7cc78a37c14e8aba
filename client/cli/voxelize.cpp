#include "voxelize.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <system_error>

#include "console.hpp"
#include "inputs.hpp"
#include "json.hpp"
#include "pillarize/io/npz.hpp"
#include "plan.hpp"

namespace pillarize::cli {
namespace {

namespace fs = std::filesystem;

void print_batch(const std::vector<Outcome>& outcomes, const Result& result, const Engine& engine) {
  for (const Outcome& outcome : outcomes) {
    print_line(outcome.input.string() + ": " + kept_in_words(outcome.stats, outcome.pillars));
    print_line("  " + dropped_in_words(outcome.stats));
    for (const Advice& advice : outcome.advice) print_line("  hint: " + advice.text);
  }
  const bool dense = result.voxels.present();
  const Tensor& main = dense ? result.voxels : result.coords;
  print_line(fmt::format("{}: {} [{}] {}, made on {}", outcomes.front().output.string(),
                         dense ? "voxels" : "coords", fmt::join(main.shape, ", "),
                         name_of(main.type), engine.name));
}

/// A batch with a frame missing would number the others wrongly, so it is written whole or not at
/// all.
Exit convert_batch(const VoxelizeOptions& options, const Settings& settings, const Engine& engine) {
  std::vector<Outcome> outcomes;
  std::vector<Frame> frames;
  std::string source = source_line(settings.reading);
  for (const fs::path& path : find_inputs(options.inputs)) {
    Outcome& outcome = outcomes.emplace_back(Outcome{.input = path, .output = options.output});
    try {
      const Input input = read_input(path);
      frames.push_back(to_frame(input, settings));
      source += source_line(input);
    } catch (const InvalidArgument& error) {
      print_error(outcome.error = error.what());
    }
  }
  if (frames.size() < outcomes.size()) {
    for (Outcome& outcome : outcomes) {
      if (outcome.error.empty()) outcome.error = outcome.input.string() + ": another input failed";
      if (options.json) print_line(to_json(outcome));
    }
    return Exit::failed;
  }

  const Result result = engine.make()(frames);
  make_folder_for(options.output);
  io::write_result(options.output, result, settings.spec, source);
  for (std::size_t i = 0; i < frames.size(); ++i) {
    outcomes[i].record(Outcome::Status::written, result, i);
    outcomes[i].advice = advise(settings, frames[i], result.stats[i]);
    if (options.json) print_line(to_json(outcomes[i]));
  }
  if (!options.json) print_batch(outcomes, result, engine);
  return Exit::done;
}

}  // namespace

Exit run_voxelize(const VoxelizeOptions& options) {
  const fs::path& output = options.output;
  std::error_code error;
  const bool folder =
      (!output.empty() && !output.has_filename()) || fs::is_directory(output, error);
  if (!folder && !io::has_suffix(output, ".npz")) {
    throw UsageError("-o must end in .npz for one batch, or in / for a folder, unlike '" +
                     output.string() + "'");
  }
  const Settings settings = settle(options.spec);
  const Engine engine = choose_engine(options, settings.spec);
  return (folder ? convert_folder : convert_batch)(options, settings, engine);
}

}  // namespace pillarize::cli
