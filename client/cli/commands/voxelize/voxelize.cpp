#include "voxelize.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <memory>

#include "commands/remote.hpp"
#include "input/search.hpp"
#include "input/weights.hpp"
#include "module.hpp"
#include "outcome.hpp"
#include "overwrite.hpp"
#include "pillarize/io/npz.hpp"
#include "pillarize/voxelizer.hpp"
#include "report/console.hpp"

namespace pillarize::cli {
namespace {

namespace fs = std::filesystem;

/// Loads the user's encoder, and notes in `settings` what it gives.
Encoding load_encoding(const EncoderOptions& options, Settings& settings) {
  const auto& weights = load<Weights>();
  const Encoding encoding{weights.read(options), options.canvas, options.channels_last};
  settings.outputs = io::naming(options.file, [&] { return outputs_of(settings.spec, encoding); });
  settings.weights_checksum = weights.checksum(encoding.encoder);
  return encoding;
}

Engine local_engine(const std::string& device_name, const ResolvedSpec& spec,
                    const std::optional<Encoding>& encoding) {
  const Device device = as_usage([&] { return Device::parse(device_name); });
  require_device(device);
  return {describe(device), [device, encoding, stated = spec.to_spec()]() -> Voxelize {
            return [voxelizer = std::make_shared<Voxelizer>(stated, encoding, device)](
                       auto frames) { return (*voxelizer)(frames); };
          }};
}

void print_batch(const std::vector<Outcome>& outcomes, const Result& result, const Engine& engine) {
  for (const Outcome& outcome : outcomes) {
    print_line(outcome.input.string() + ": " + kept_in_words(outcome.stats, outcome.pillars));
    print_line("  " + dropped_in_words(outcome.stats));
    print_hints(outcome.advice);
  }
  std::vector<std::string> tensors;
  for (const auto& [name, member] : result_tensors) {
    const Tensor& tensor = result.*member;
    const bool alone =
        member == &Result::coords && !result.voxels.present() && !result.features.present();
    if (!tensor.present() || (tensor.type == ScalarType::int32 && !alone)) continue;
    tensors.push_back(
        fmt::format("{} [{}] {}", name, fmt::join(tensor.shape, ", "), name_of(tensor.type)));
  }
  print_line(fmt::format("{}: {}, made on {}", outcomes.front().output.string(),
                         fmt::join(tensors, ", "), engine.name));
}

/// A batch with a frame missing would number the others wrongly, so it is written whole or not at
/// all.
Exit convert_batch(const VoxelizeOptions& options, const Settings& settings, const Engine& engine) {
  check_replaceable(options.output, options.force,
                    [](const io::Bytes& file) { return io::is_result(io::parse_npz(file)); });
  const Search search = find_inputs(options.inputs);
  if (!search.complete) return Exit::failed;
  std::vector<Outcome> outcomes;
  std::vector<Frame> frames;
  std::string source = source_line(settings);
  for (const fs::path& path : search.inputs) {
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
      if (options.json) print_line(outcome.json_line());
    }
    return Exit::failed;
  }

  const Result result = engine.make()(frames);
  io::write_result(options.output, result, settings.spec, source);
  for (std::size_t i = 0; i < frames.size(); ++i) {
    outcomes[i].record(Outcome::Status::written, result, i);
    outcomes[i].advice = advise(settings, frames[i], result.stats[i]);
    if (options.json) print_line(outcomes[i].json_line());
  }
  if (!options.json) print_batch(outcomes, result, engine);
  return Exit::done;
}

}  // namespace

Exit run_voxelize(const VoxelizeOptions& options) {
  const fs::path& output = options.output;
  const bool folder = (!output.empty() && !output.has_filename()) || is_folder(output);
  if (!folder && !io::has_suffix(output, ".npz")) {
    throw UsageError("-o must end in .npz for one batch, or in / for a folder, unlike '" +
                     output.string() + "'");
  }
  const bool remote = !options.server.address.empty();
  const bool has_weights = !options.encoder.file.empty();
  if (remote && has_weights) {
    throw UsageError(
        "a server takes no weights from its clients: start it with --encoder NAME=FILE, and give "
        "--model NAME");
  }
  Settings settings = options.server.model.empty() ? settle(options.spec, has_weights)
                                                   : load<Remote>().settle_model(options);
  std::optional<Encoding> encoding;
  as_usage([&] {
    if (has_weights) encoding = load_encoding(options.encoder, settings);
    if (options.encoder.canvas && settings.outputs.features == 0) {
      throw UsageError("--canvas needs --encoder, or a --model that has one");
    }
    outline(settings.spec, settings.outputs);
  });
  const Engine engine = remote ? load<Remote>().connect(options.server, settings)
                               : local_engine(options.device, settings.spec, encoding);
  return (folder ? convert_folder : convert_batch)(options, settings, engine);
}

}  // namespace pillarize::cli
