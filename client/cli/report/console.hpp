#pragma once

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <exception>
#include <string>
#include <string_view>

namespace pillarize::cli {

/// Writes a line to standard output. Like the two below, it spells out control characters, so that
/// a name from a file stays text.
void print_line(std::string_view line);
/// These write to standard error.
void print_error(std::string_view message);
void print_note(std::string_view message);

std::string message_of(const std::exception& error);

/// "115,384".
std::string grouped(std::int64_t number);
/// "1 file" or "1,000 files".
std::string counted(std::int64_t number, std::string_view noun);
/// "45.3%".
std::string percent(std::int64_t part, std::int64_t whole);

/// A bar on the last line of a terminal. Where standard error is no terminal, it shows nothing.
class Progress {
 public:
  explicit Progress(std::size_t total);
  Progress(const Progress&) = delete;
  Progress& operator=(const Progress&) = delete;
  ~Progress() { clear(); }

  void advance();
  /// Makes way for other output, until the next advance().
  void clear();

 private:
  using Clock = std::chrono::steady_clock;

  std::size_t total_;
  std::size_t done_ = 0;
  bool terminal_;
  bool shown_ = false;
  Clock::time_point start_ = Clock::now();
  Clock::time_point drawn_;
};

}  // namespace pillarize::cli
