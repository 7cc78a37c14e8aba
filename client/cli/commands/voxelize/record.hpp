#pragma once

#include <cstdio>
#include <filesystem>
#include <map>
#include <memory>
#include <string>
#include <vector>

namespace pillarize::cli {

/// An output folder's hidden `.pillarize` file, which says what its results were made from. Holding
/// it open makes this process the folder's only writer.
class FolderRecord {
 public:
  static constexpr const char* name = ".pillarize";

  /// Makes the folder if need be. Throws Error if another run is writing to it.
  explicit FolderRecord(const std::filesystem::path& folder);

  /// The folder of each output's input. Both are relative to the output folder.
  std::map<std::string, std::string> sources;
  /// The spec and weights of every result here, or empty if a run left that in doubt.
  std::string made_with;

  /// The outputs in a folder's record, if it has one that can be read. It takes no lock.
  static std::vector<std::string> outputs_of(const std::filesystem::path& folder);
  /// Throws Error if a run is writing to the folder.
  static void require_idle(const std::filesystem::path& folder);

  /// Whether the file was last written before this record, as it was found.
  [[nodiscard]] bool covers(const std::filesystem::path& file) const;
  /// Throws Error.
  void save();

 private:
  std::filesystem::path path_;
  std::unique_ptr<std::FILE, int (*)(std::FILE*)> file_{nullptr, std::fclose};
  std::filesystem::file_time_type written_;
};

}  // namespace pillarize::cli
