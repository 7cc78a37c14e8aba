#pragma once

#include <cstddef>
#include <string>
#include <string_view>
#include <vector>

#include "lines.hpp"
#include "readers.hpp"

namespace pillarize::io {

inline constexpr std::size_t max_stored_fields = 1024;

/// A field as a header declares it.
struct StoredField {
  std::string name;
  ScalarType type = ScalarType::float32;
  std::size_t count = 1;
  bool padding = false;

  [[nodiscard]] std::size_t bytes() const { return size_of(type) * count; }
  /// Whether the cloud gets it.
  [[nodiscard]] bool usable() const { return count == 1 && !padding; }
};

/// The points that a header promises.
struct Records {
  std::vector<StoredField> fields{};
  std::size_t points = 0;
  /// Whether the format puts nothing after them, so that whatever follows may be more points.
  bool last = true;

  [[nodiscard]] std::size_t point_step() const;
};

[[noreturn]] void cut_short(std::size_t promised, std::size_t held, const char* what = "points");

/// Each reads the points that follow a header. No header can make them allocate more than the file
/// could hold. They throw InvalidArgument.
Cloud read_text(const CloudFile& file, Records records, Lines& lines);
Cloud read_binary(const CloudFile& file, Records records, std::string_view body);
/// PCD's binary_compressed: two sizes, and then LZF of the values, one field after another.
Cloud read_compressed(const CloudFile& file, Records records, std::string_view body);

}  // namespace pillarize::io
