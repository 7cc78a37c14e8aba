#pragma once

#include <cstddef>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace pillarize::io {

inline bool is_space(char letter) { return letter == ' ' || letter == '\t' || letter == '\r'; }

inline void skip_spaces(std::string_view& text) {
  while (!text.empty() && is_space(text.front())) text.remove_prefix(1);
}

/// Takes the next word from `text`. It is empty if there is none.
std::string_view take_word(std::string_view& text);

/// Takes a file apart line by line, into words.
class Lines {
 public:
  explicit Lines(std::string_view text) : rest_(text) {}
  /// Throws InvalidArgument for UTF-16, or for lines that end in CR alone.
  static Lines of_file(std::string_view bytes);

  /// The next line that is not blank, without the spaces and control characters at its end, such as
  /// the zeros or the Ctrl-Z after a last line. Empty at the end of the file.
  std::string_view next_line();
  /// The words of a line, until the next call.
  std::span<const std::string_view> words_of(std::string_view line);
  std::span<const std::string_view> next() { return words_of(next_line()); }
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

}  // namespace pillarize::io
