#include "lines.hpp"

#include <algorithm>
#include <cstdint>

#include "pillarize/error.hpp"
#include "pillarize/text.hpp"

namespace pillarize::io {
namespace {

constexpr std::string_view byte_order_mark = "\xef\xbb\xbf";
constexpr std::size_t max_words = std::size_t{1} << 16U;

bool is_space(char letter) { return letter == ' ' || letter == '\t' || letter == '\r'; }

}  // namespace

void split_cells(std::string_view line, char separator, Cells& cells) {
  cells.clear();
  const auto separates = [&](char c) { return separator == ' ' ? is_space(c) : c == separator; };
  const auto is_margin = [&](char c) {
    return is_space(c) && (separator == ' ' || c != separator);
  };
  for (const char* at = line.begin(); cells.size() < max_words; ++at) {
    while (at != line.end() && is_margin(*at)) ++at;
    const char* start = at;
    for (bool quoted = false; at != line.end() && (quoted || !separates(*at)); ++at) {
      if (*at == '"' && *start == '"') quoted = !quoted;
    }
    std::string_view cell(start, at);
    while (!cell.empty() && is_space(cell.back())) cell.remove_suffix(1);
    const bool in_quotes = cell.size() > 1 && cell.front() == '"' && cell.back() == '"';
    cells.push_back(in_quotes ? trim(cell.substr(1, cell.size() - 2)) : cell);
    if (at == line.end()) break;
  }
}

Lines Lines::of_file(std::string_view bytes) {
  if (bytes.starts_with("\xff\xfe") || bytes.starts_with("\xfe\xff")) {
    throw InvalidArgument("it is UTF-16 text; save it as ASCII or UTF-8");
  }
  const std::string_view first = bytes.substr(0, bytes.find('\n'));
  if (first.substr(0, first.find_last_not_of('\r') + 1).find('\r') != first.npos) {
    throw InvalidArgument("its lines end in CR alone; save it with LF or CRLF");
  }
  return Lines(bytes.substr(bytes.starts_with(byte_order_mark) ? byte_order_mark.size() : 0));
}

std::string_view Lines::next_line() {
  std::string_view line;
  while (line.empty() && !rest_.empty()) {
    line = rest_.substr(0, rest_.find('\n'));
    rest_.remove_prefix(std::min(line.size() + 1, rest_.size()));
    ++number_;
    while (!line.empty() && static_cast<unsigned char>(line.back()) <= ' ') line.remove_suffix(1);
  }
  return line;
}

std::string_view Lines::next_row() {
  const std::string_view line = next_line();
  if (line.empty()) return line;
  const std::string_view rest(line.end(), rest_.begin());
  return {line.data(), line.size() + std::min(rest.find_first_not_of("\t "), rest.size())};
}

std::span<const std::string_view> Lines::next() {
  words_.clear();
  const std::string_view line = next_line();
  for (const char* at = line.begin(); at != line.end();) {
    if (words_.size() == max_words) fail("is too long for this format");
    while (is_space(*at)) ++at;
    const char* start = at;
    while (at != line.end() && !is_space(*at)) ++at;
    words_.emplace_back(start, at);
  }
  return words_;
}

void Lines::fail(const std::string& problem) const {
  throw InvalidArgument("line " + std::to_string(number_) + " " + problem +
                        (rest_.empty() ? "; the file ends there, and may be cut short" : ""));
}

std::size_t to_count(std::string_view word) {
  const auto value = to_number<std::uint32_t>(word);
  if (value) return *value;
  throw InvalidArgument("the header has " + quote(word) + " where a count below 2^32 belongs");
}

}  // namespace pillarize::io
