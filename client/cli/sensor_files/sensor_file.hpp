#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "pillarize/cloud.hpp"

// PCL decodes the points of PCD and PLY files, but it trusts what it is given: it allocates
// whatever a header promises, and reads a malformed line as zeros or NaNs. So it gets only checked
// files.
namespace pillarize::cli {

struct SensorField {
  std::string name;
  ScalarType type = ScalarType::float32;
  std::size_t count = 1;
  bool padding = false;

  [[nodiscard]] std::size_t bytes() const { return size_of(type) * count; }
  [[nodiscard]] bool usable() const { return count == 1 && !padding; }
};

/// A file that holds all that its header promises.
struct SensorFile {
  enum class Format : std::uint8_t { pcd, ply };
  enum class Encoding : std::uint8_t { text, binary, big_endian, compressed };

  Format format = Format::pcd;
  Encoding encoding = Encoding::text;
  /// The fields that the points below have, in order.
  std::vector<SensorField> fields{};
  std::size_t points = 0;
  /// Binary points, in the file's own memory.
  std::string_view body{};
  /// Text points: a line of well-formed numbers for each.
  std::string text{};

  [[nodiscard]] std::size_t point_step() const {
    std::size_t step = 0;
    for (const SensorField& field : fields) step += field.bytes();
    return step;
  }
};

/// Both throw InvalidArgument, naming the cause.
SensorFile check_pcd(std::string_view bytes);
SensorFile check_ply(std::string_view bytes);

/// Decodes the points into a cloud that owns them. It is the one function of the PCL module.
extern "C" void pillarize_decode(const SensorFile& file, Cloud& cloud);

/// Calls pillarize_decode(), loading the module the first time.
Cloud decode(const SensorFile& file);

}  // namespace pillarize::cli
