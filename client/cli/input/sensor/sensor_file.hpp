#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "lines.hpp"
#include "pillarize/cloud.hpp"
#include "pillarize/io/file.hpp"

// PCL decodes the points of PCD and PLY files, but it trusts what it is given: it allocates
// whatever a header promises, and reads a malformed line as zeros or NaNs. So it gets only checked
// files. Plain binary points need no decoding.
namespace pillarize::cli {

/// PCL counts a cloud's bytes in 32 bits.
inline constexpr std::size_t max_cloud_bytes = (std::size_t{1} << 31U) - 1;
inline constexpr std::size_t max_sensor_fields = 1024;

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
  enum class Encoding : std::uint8_t { text, binary, big_endian, compressed };

  Encoding encoding = Encoding::text;
  std::vector<SensorField> fields{};
  std::size_t points = 0;
  /// Where the points are, in the file's own memory.
  std::string_view body{};

  [[nodiscard]] std::size_t point_step() const;

  /// Each sets `body` to what follows, if all the points are there and well formed.
  void take_text(Lines& lines);
  void take_binary(std::string_view bytes);
  void take_compressed(std::string_view bytes);
};

/// Both throw InvalidArgument, naming the cause.
SensorFile check_pcd(std::string_view bytes);
SensorFile check_ply(std::string_view bytes);

/// The module that calls PCL.
struct PclDecoder {
  static constexpr const char* name = "pcl_decoder";

  /// The points, as a plain binary body would hold them.
  io::Bytes (*decode)(const SensorFile& file);
};

/// The cloud of a file that was checked in `bytes`, with its usable fields.
Cloud to_cloud(const SensorFile& file, const io::Bytes& bytes, const Allocator& allocator);

}  // namespace pillarize::cli
