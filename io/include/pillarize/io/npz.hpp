#pragma once

#include <cstdint>
#include <filesystem>
#include <map>
#include <string>
#include <string_view>

#include "pillarize/io/file.hpp"
#include "pillarize/result.hpp"
#include "pillarize/spec.hpp"

namespace pillarize::io {

/// The version of stored results that is written. This one and all earlier ones are read.
inline constexpr std::int32_t result_format_version = 1;

/// A result as an .npz holds it. docs/files.md describes the format.
struct StoredResult {
  Result result;
  Spec spec;
  /// What the writer said of the points' origin.
  std::string source;
};

/// Writes a host result and the spec that made it, atomically. The same arguments always give the
/// same bytes.
void write_result(const std::filesystem::path& path, const Result& result, const ResolvedSpec& spec,
                  std::string_view source = {});

/// Reads what write_result() wrote, and checks it against its checksums and its spec. This and the
/// functions below throw InvalidArgument.
StoredResult read_result(const std::filesystem::path& path, const Allocator& allocator = Pool());

using Arrays = std::map<std::string, Tensor>;

/// The numeric arrays of any .npz, compressed or not, by name. Others, such as pickled objects, are
/// left out.
Arrays parse_npz(const Bytes& file);

/// Whether the arrays claim to be a stored result.
bool is_result(const Arrays& arrays);
StoredResult to_result(const Arrays& arrays);

}  // namespace pillarize::io
