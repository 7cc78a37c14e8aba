#include "console.hpp"

#include <fmt/format.h>
#include <unistd.h>

#include <cstdio>
#include <new>

namespace pillarize::cli {
namespace {

void print(std::FILE* stream, std::string line, std::string_view text) {
  for (const char letter : text) {
    const auto code = static_cast<unsigned char>(letter);
    line += code < ' ' || code == 0x7f ? fmt::format("\\x{:02x}", code) : std::string(1, letter);
  }
  line += '\n';
  std::fputs(line.c_str(), stream);
  std::fflush(stream);
}

}  // namespace

void print_line(std::string_view line) { print(stdout, "", line); }
void print_error(std::string_view message) { print(stderr, "error: ", message); }
void print_note(std::string_view message) { print(stderr, "note: ", message); }

std::string message_of(const std::exception& error) {
  return dynamic_cast<const std::bad_alloc*>(&error) != nullptr ? "out of memory" : error.what();
}

std::string grouped(std::int64_t number) {
  std::string digits = std::to_string(number);
  for (auto at = std::ssize(digits) - 3; at > (number < 0 ? 1 : 0); at -= 3)
    digits.insert(at, 1, ',');
  return digits;
}

std::string counted(std::int64_t number, std::string_view noun) {
  return fmt::format("{} {}{}", grouped(number), noun, number == 1 ? "" : "s");
}

std::string percent(std::int64_t part, std::int64_t whole) {
  return fmt::format("{:.1f}%", whole == 0 ? 0.0 : 100.0 * part / whole);
}

Progress::Progress(std::size_t total) : total_(total), terminal_(isatty(STDERR_FILENO) != 0) {}

void Progress::advance() {
  constexpr std::size_t width = 30;
  ++done_;
  const auto now = Clock::now();
  if (!terminal_ || (shown_ && now - drawn_ < std::chrono::milliseconds(100))) return;
  const double rate = done_ / std::chrono::duration<double>(now - start_).count();
  const auto left_s = static_cast<std::int64_t>((total_ - done_) / rate);
  const std::string bar =
      fmt::format("\r[{:<{}}] {}/{}  {:.0f} files/s  {}:{:02} left\x1b[K",
                  std::string(width * done_ / total_, '#'), width, grouped(done_), grouped(total_),
                  rate, left_s / 60, left_s % 60);
  std::fputs(bar.c_str(), stderr);
  shown_ = true;
  drawn_ = now;
}

void Progress::clear() {
  if (shown_) std::fputs("\r\x1b[K", stderr);
  shown_ = false;
}

}  // namespace pillarize::cli
