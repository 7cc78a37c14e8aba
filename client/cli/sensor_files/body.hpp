#pragma once

#include <cstddef>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "sensor_file.hpp"

namespace pillarize::cli {

/// PCL counts a cloud's bytes in 32 bits.
inline constexpr std::size_t max_cloud_bytes = (std::size_t{1} << 31U) - 1;
inline constexpr std::size_t max_sensor_fields = 1024;

/// Takes a file apart line by line, into words.
class Lines {
 public:
  /// Throws InvalidArgument for an empty file, or text in a form that PCL does not read.
  explicit Lines(std::string_view bytes);

  /// The words of the next line that has any, until the next call. None at the end of the file.
  std::span<const std::string_view> next();
  /// All that follows the last line read.
  [[nodiscard]] std::string_view rest() const { return rest_; }
  /// Throws InvalidArgument: "line N" and `problem`.
  [[noreturn]] void fail(const std::string& problem) const;
  /// A word of the last line as a count.
  [[nodiscard]] std::size_t count(std::string_view word) const;

 private:
  std::string_view rest_;
  std::size_t number_ = 0;
  std::vector<std::string_view> words_;
};

/// Throws InvalidArgument: the header promised `points` points, and the file holds `held`.
[[noreturn]] void cut_short(std::size_t points, std::size_t held);

/// Sets `file.body` to the start of `bytes`, if all its points are there.
void take_binary(std::string_view bytes, SensorFile& file);

/// Sets `file.text` from the lines that follow, and leaves in `file.fields` the usable ones.
void take_text(Lines& lines, SensorFile& file);

}  // namespace pillarize::cli
