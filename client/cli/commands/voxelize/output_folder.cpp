#include "output_folder.hpp"

#include <fmt/format.h>

#include <map>
#include <set>

#include "input/search.hpp"
#include "outcome.hpp"
#include "overwrite.hpp"
#include "pillarize/io/config.hpp"
#include "report/console.hpp"

namespace pillarize::cli {
namespace {

namespace fs = std::filesystem;

std::optional<io::StoredResult> result_at(const fs::path& path) try {
  return io::read_result(path);
} catch (const InvalidArgument&) {
  return std::nullopt;
}

/// All that makes results differ in kind. Each input may rightly have its own columns and origin.
std::string describe(const ResolvedSpec& spec, std::string_view source) {
  return io::to_yaml(spec.to_spec()) + encoder_in(source);
}

std::string describe(const Settings& settings) {
  return describe(settings.spec, source_line(settings));
}

/// Whether the input's bytes are not those that the result was made from.
bool made_from_other_points(const io::StoredResult& stored, const fs::path& input) try {
  return !stored.source.ends_with('\n' + source_line(read_input(input)));
} catch (const InvalidArgument&) {
  return true;
}

/// Whether a folder between the two has a record, and so is the output of other runs.
bool in_other_output_folder(const fs::path& folder, const fs::path& relative) {
  std::error_code error;
  for (fs::path part = relative.parent_path(); !part.empty(); part = part.parent_path()) {
    if (fs::exists(folder / part / FolderRecord::name, error)) return true;
  }
  return false;
}

}  // namespace

OutputFolder::OutputFolder(fs::path folder, const Settings& settings,
                           std::span<const Conversion> conversions, bool force)
    : folder_(std::move(folder)),
      settings_(settings),
      conversions_(conversions),
      force_(force),
      record_(folder_),
      same_as_last_(record_.made_with == describe(settings)) {
  std::map<fs::path, std::string> sources;
  for (const Conversion& conversion : conversions) {
    const fs::path parent = fs::absolute(conversion.input).parent_path();
    const auto [source, is_new] = sources.try_emplace(parent);
    if (std::error_code error; is_new) source->second = fs::proximate(parent, folder_, error);
    claim(conversion, source->second);
  }
  record_.made_with.clear();
  record_.save();
}

std::string OutputFolder::name_of(const fs::path& output) const {
  return output.lexically_relative(folder_);
}

void OutputFolder::claim(const Conversion& conversion, const std::string& source) {
  const auto known = record_.sources.find(name_of(conversion.output));
  const bool recorded = known != record_.sources.end();
  if (recorded && known->second == source) return;
  if (std::error_code error; !force_ && fs::exists(conversion.output, error)) {
    const auto earlier = result_at(conversion.output);
    if (!earlier && !recorded) return;
    if (earlier && made_from_other_points(*earlier, conversion.input)) {
      throw Error(fmt::format(
          "{} was made from {}, not from {}; choose another folder, or replace it with --force",
          conversion.output.string(),
          recorded ? "a file in " + (folder_ / known->second).lexically_normal().string()
                   : "other points",
          conversion.input.string()));
    }
  }
  record_.sources[name_of(conversion.output)] = source;
}

std::optional<io::StoredResult> OutputFolder::earlier_result(const Conversion& conversion,
                                                             const Allocator& allocator) const {
  if (std::error_code error; !fs::is_regular_file(conversion.output, error)) return std::nullopt;
  // One of ours that is damaged is there to be replaced, unlike an archive of other arrays.
  bool ours = record_.sources.contains(name_of(conversion.output));
  try {
    const io::Arrays arrays = io::parse_npz(io::read_file(conversion.output, allocator));
    if (io::is_result(arrays)) return io::to_result(arrays);
    ours = false;
  } catch (const InvalidArgument&) {  // NOLINT(bugprone-empty-catch)
  }
  if (ours || force_) return std::nullopt;
  throw InvalidArgument(conversion.input.string() + ": " + not_ours(conversion.output));
}

bool OutputFolder::account_for_others() {
  std::set<std::string> own;
  for (const Conversion& conversion : conversions_) own.insert(name_of(conversion.output));
  const std::string made_with = describe(settings_);
  bool pure = true;
  Paths kept;
  Paths moved;
  for (const fs::path& file : files_under(folder_, pure)) {
    const std::string name = name_of(file);
    if (!io::has_suffix(file, ".npz") || own.contains(name)) continue;
    const bool recorded = record_.sources.contains(name);
    if (!recorded && in_other_output_folder(folder_, name)) continue;
    // Reading them all would make a loop of short runs into one folder quadratic.
    if (same_as_last_ && recorded && record_.covers(file)) {
      kept.push_back(file);
    } else if (const auto stored = result_at(file)) {
      const bool same = describe(resolve(stored->spec), stored->source) == made_with;
      const auto failure = same ? std::nullopt : set_aside(file);
      if (failure) print_error(*failure);
      if (!failure) (same ? kept : moved).push_back(file);
      pure = pure && !failure;
    }
  }
  const auto report = [&](const Paths& files, std::string_view what) {
    if (files.empty()) return;
    print_note(fmt::format("{}: {} of other inputs, such as {}: {}", folder_.string(),
                           counted(std::ssize(files), "result"), files.front().string(), what));
  };
  report(kept, "left in place, as the spec is the same");
  report(moved, "renamed to .npz.stale, as the spec or the weights differ");
  if (pure) record_.made_with = made_with;
  record_.save();
  return pure;
}

fs::path stale_name(const fs::path& output) { return output.string() + ".stale"; }

std::optional<std::string> set_aside(const fs::path& output) {
  std::error_code error;
  fs::rename(output, stale_name(output), error);
  if (!error) return std::nullopt;
  return output.string() + " is out of date, and cannot be moved: " + error.message();
}

}  // namespace pillarize::cli
