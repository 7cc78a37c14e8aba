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

bool has_record(const fs::path& folder) {
  std::error_code error;
  return fs::exists(folder / FolderRecord::name, error);
}

/// A source in a subfolder's record, as the folder's record would have it.
std::string seen_from(const fs::path& folder, const fs::path& subfolder, const fs::path& source) {
  std::error_code error;
  return fs::proximate(folder / subfolder / source, folder, error);
}

/// Whether a folder between the two is the output of other runs alone.
bool in_other_output_folder(const fs::path& folder, const fs::path& relative,
                            const std::set<fs::path>& written) {
  for (fs::path part = relative.parent_path(); !part.empty(); part = part.parent_path()) {
    if (!written.contains(part) && has_record(folder / part)) return true;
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
  check_enclosing_folders();
  for (const Conversion& conversion : conversions) {
    fs::path part = fs::path(name_of(conversion.output)).parent_path();
    while (!part.empty() && subfolders_.insert(part).second) part = part.parent_path();
  }
  for (const fs::path& part : subfolders_) {
    if (has_record(folder_ / part)) take_over(part);
  }
  std::map<fs::path, std::string> sources;
  for (const Conversion& conversion : conversions) {
    const fs::path parent = fs::absolute(conversion.input).parent_path();
    const auto [source, is_new] = sources.try_emplace(parent);
    if (std::error_code error; is_new) source->second = fs::proximate(parent, folder_, error);
    claim(conversion, source->second);
  }
  record_.made_with.clear();
  record_.save();
  // From here on, a run that starts in one of them finds this one's outputs in the record.
  for (const fs::path& part : subfolders_) {
    if (!has_record(folder_ / part)) continue;
    FolderRecord inner(folder_ / part);
    std::erase_if(inner.sources, [&](const auto& entry) {
      const auto ours = record_.sources.find(part / entry.first);
      return ours != record_.sources.end() &&
             ours->second != seen_from(folder_, part, entry.second);
    });
    inner.made_with.clear();
    inner.save();
  }
}

/// A folder that holds results of an enclosing output folder is a part of that one.
void OutputFolder::check_enclosing_folders() const {
  const fs::path inner = fs::canonical(folder_);
  for (fs::path outer = inner; outer.has_relative_path();) {
    outer = outer.parent_path();
    const std::string prefix = inner.lexically_relative(outer) / "";
    auto outputs = FolderRecord::outputs_of(outer);
    std::erase_if(outputs, [&](const std::string& name) { return !name.starts_with(prefix); });
    if (outputs.empty()) continue;
    FolderRecord::require_idle(outer);
    if (force_) continue;
    for (const std::string& name : outputs) {
      const auto stored = result_at(outer / name);
      if (!stored) continue;
      if (describe(resolve(stored->spec), stored->source) == describe(settings_)) break;
      throw Error(fmt::format(
          "{} is a part of the output folder {}, which has another spec or other weights; convert "
          "all of that, choose another folder, or change this part with --force",
          folder_.string(), outer.string()));
    }
  }
}

/// Learns what other runs wrote to a subfolder that was their output folder.
void OutputFolder::take_over(const fs::path& subfolder) {
  const FolderRecord inner(folder_ / subfolder);
  for (const auto& [output, source] : inner.sources) {
    record_.sources[subfolder / output] = seen_from(folder_, subfolder, source);
  }
  same_as_last_ = false;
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
    if (!recorded && in_other_output_folder(folder_, name, subfolders_)) continue;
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
