#pragma once

#include <filesystem>
#include <functional>
#include <string>

#include "pillarize/io/file.hpp"

// No command replaces a file that it did not write, unless it is told to.
namespace pillarize::cli {

/// The message that says so.
inline std::string not_ours(const std::filesystem::path& output) {
  return output.string() +
         " is there already, and is not pillarize's; choose another name, or replace it with "
         "--force";
}

/// Throws Error if a file is at `output` whose contents `is_ours` does not know, or refuses.
inline void check_replaceable(const std::filesystem::path& output, bool force,
                              const std::function<bool(const io::Bytes&)>& is_ours) {
  std::error_code error;
  if (force || !std::filesystem::exists(output, error)) return;
  try {
    if (is_ours(io::read_file(output))) return;
  } catch (const InvalidArgument&) {  // NOLINT(bugprone-empty-catch)
  }
  throw Error(not_ours(output));
}

}  // namespace pillarize::cli
