#pragma once

#include <fast_float/fast_float.h>

#include <cstddef>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "pillarize/text.hpp"

namespace pillarize::io {

/// The number that is all of `word`, in any locale. It is to_number(), but faster.
template <typename Number>
std::optional<Number> parse_number(std::string_view word, char decimal_mark = '.') {
  if constexpr (std::is_integral_v<Number>) {
    return to_number<Number>(word);
  } else {
    if (word.starts_with('+') && !word.starts_with("+-")) word.remove_prefix(1);
    Number value = 0;
    const auto [stop, error] = fast_float::from_chars_advanced(
        word.begin(), word.end(), value,
        fast_float::parse_options(fast_float::chars_format::general, decimal_mark));
    if (error == std::errc::invalid_argument || stop != word.end()) return std::nullopt;
    return value;
  }
}

using Cells = std::vector<std::string_view>;

/// Takes a line apart into cells, without their quotes and the spaces around them. A space as the
/// separator stands for any run of spaces and tabs.
void split_cells(std::string_view line, char separator, Cells& cells);

/// A count in a header. Throws InvalidArgument.
std::size_t to_count(std::string_view word);

/// Takes a file apart line by line, into words.
class Lines {
 public:
  explicit Lines(std::string_view text) : rest_(text) {}
  /// Throws InvalidArgument for UTF-16, or for lines that end in CR alone.
  static Lines of_file(std::string_view bytes);

  /// The next line that is not blank, without the spaces and control characters at its end, such as
  /// the zeros or the Ctrl-Z after a last line. Empty at the end of the file.
  std::string_view next_line();
  /// The same, with any tabs at its end, which separate empty cells.
  std::string_view next_row();
  /// The words of the next line, until the next call.
  std::span<const std::string_view> next();
  /// All that follows the last line read.
  [[nodiscard]] std::string_view rest() const { return rest_; }
  /// Throws InvalidArgument: "line N" and `problem`.
  [[noreturn]] void fail(const std::string& problem) const;

 private:
  std::string_view rest_;
  std::size_t number_ = 0;
  std::vector<std::string_view> words_;
};

}  // namespace pillarize::io
