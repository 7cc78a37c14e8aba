#pragma once

#include <filesystem>
#include <optional>
#include <set>
#include <span>
#include <string>

#include "input/settings.hpp"
#include "outputs.hpp"
#include "pillarize/io/npz.hpp"
#include "record.hpp"

namespace pillarize::cli {

/// One run's hold on an output folder. It keeps the run from replacing what is not its own, and
/// from leaving results of several specs side by side.
class OutputFolder {
 public:
  /// Throws Error, before any result has changed, if another run is writing there, or if without
  /// `force` this one would replace the results of another folder's inputs, or change the spec of
  /// a part of an enclosing output folder.
  OutputFolder(std::filesystem::path folder, const Settings& settings,
               std::span<const Conversion> conversions, bool force);

  /// The result at the conversion's output, if there is a sound one. Throws InvalidArgument if a
  /// file is there that may not be replaced. Any thread may call it.
  [[nodiscard]] std::optional<io::StoredResult> earlier_result(const Conversion& conversion,
                                                               const Allocator& allocator) const;

  /// Reports the results that are not this run's, and sets aside those of another spec. Returns
  /// whether the folder now holds only one spec's.
  bool account_for_others();

 private:
  [[nodiscard]] std::string name_of(const std::filesystem::path& output) const;
  void check_enclosing_folders() const;
  void take_over(const std::filesystem::path& subfolder);
  void claim(const Conversion& conversion, const std::string& source);

  std::filesystem::path folder_;
  const Settings& settings_;
  std::span<const Conversion> conversions_;
  bool force_;
  FolderRecord record_;
  /// Whether the last run finished, with this one's spec and weights.
  bool same_as_last_;
  /// Those that this run writes to or below, relative to the folder.
  std::set<std::filesystem::path> subfolders_;
};

std::filesystem::path stale_name(const std::filesystem::path& output);

/// Renames an out-of-date output, so that it is neither used by mistake nor lost to a mistyped
/// flag. Returns why it could not, or nothing.
std::optional<std::string> set_aside(const std::filesystem::path& output);

}  // namespace pillarize::cli
