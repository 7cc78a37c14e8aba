#pragma once

#include <filesystem>
#include <functional>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "pillarize/cloud.hpp"
#include "pillarize/io/file.hpp"
#include "pillarize/spec.hpp"

// Point clouds in files. docs/files.md describes the formats.
namespace pillarize::io {

/// How to name a file's columns. With no names from here or from the file, they stay unnamed.
struct Columns {
  /// The user's own names, which come first.
  std::vector<std::string> given{};
  /// The names to expect in a file that has none, if they are not the spec's.
  std::vector<std::string> assumed{};
  /// The spec that the cloud is read for.
  std::optional<ResolvedSpec> spec{};
};

/// Takes a sentence about something doubtful in a file that is read all the same.
using Warn = std::function<void(const std::string&)>;

/// Reads a cloud in the format that its suffix names. The cloud owns its points. Throws
/// InvalidArgument, naming the file and the cause.
Cloud read_cloud(const std::filesystem::path& path, const Columns& columns = {},
                 const Warn& warn = {});

/// The same, for a file already read. `allocator` holds any copy of the points.
Cloud parse_cloud(const Bytes& file, const std::filesystem::path& path, const Columns& columns,
                  const Warn& warn = {}, const Allocator& allocator = Pool());

/// Gives fields the user's names, in order. A list of another length changes nothing if the shorter
/// of the two is part of the other, and otherwise throws InvalidArgument.
void rename_fields(std::vector<Field>& fields, std::span<const std::string> names,
                   const Warn& warn = {});

/// Whether the name has the suffix of a format that is read.
bool is_cloud_file(const std::filesystem::path& path);

/// Throws InvalidArgument if it has not, saying which are read.
void check_cloud_suffix(const std::filesystem::path& path);

/// Whether the suffix is one of those that only Python's read_scan() reads.
bool is_read_in_python(const std::filesystem::path& path);

/// Whether the start of a text has a header that names x, y and z. Throws InvalidArgument.
bool names_axes(std::string_view text);

/// Checks host bytes that are only assumed to be rows of these float32 columns, as a .bin is
/// checked. It samples a bounded number of values. Throws InvalidArgument, naming the likely cause.
void check_rows(std::span<const std::byte> bytes, const std::vector<std::string>& columns);

}  // namespace pillarize::io
