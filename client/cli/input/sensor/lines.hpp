#pragma once

#include <cstddef>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace pillarize::cli {

/// Takes a file apart line by line, into words.
class Lines {
 public:
  explicit Lines(std::string_view text) : rest_(text) {}
  /// Throws InvalidArgument for an empty file, or text in a form that PCL does not read.
  static Lines of_file(std::string_view bytes);

  /// The next line that is not blank, without the spaces and control characters at its end, such as
  /// the zeros or the Ctrl-Z after a last line. Empty at the end of the file.
  std::string_view next_line();
  /// The words of that line, until the next call.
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

}  // namespace pillarize::cli
