#include "body.hpp"

#include <algorithm>
#include <cmath>
#include <cstdint>

#include "pillarize/error.hpp"
#include "pillarize/io/text.hpp"

namespace pillarize::cli {
namespace {

constexpr std::string_view byte_order_mark = "\xef\xbb\xbf";
constexpr std::size_t max_words = std::size_t{1} << 16U;

/// Every control character counts, so that the zeros or the Ctrl-Z after a last line do no harm.
bool is_space(char letter) { return static_cast<unsigned char>(letter) <= ' '; }

void check_size(const SensorFile& file) {
  if (file.points * file.point_step() > max_cloud_bytes) {
    throw InvalidArgument("its points are over the limit of " + std::to_string(max_cloud_bytes) +
                          " bytes");
  }
}

/// A value in a form that PCL reads rightly. Scripts often write whole numbers as "12.000".
void append_value(std::string_view word, const SensorField& field, const Lines& lines,
                  std::string& text) {
  const auto refuse = [&](const std::string& why) {
    lines.fail("has " + io::excerpt(word) + " for " + io::excerpt(field.name) + ", which " + why);
  };
  const auto value = io::to_number<double>(word);
  if (!value) refuse(word.find(',') == word.npos ? "is not a number" : "has a comma");
  const std::string_view type = name_of(field.type);
  if (type.starts_with("float")) {
    text += std::isnan(*value) ? "nan" : word;
    return;
  }
  const bool is_signed = type.starts_with("int");
  const double span = std::ldexp(1, 8 * size_of(field.type) - (is_signed ? 1 : 0));
  if (*value != std::trunc(*value) || *value >= span || *value < (is_signed ? -span : 0)) {
    refuse("does not fit its type, " + std::string(type));
  }
  if (word.find_first_not_of("0123456789") == word.npos) {
    text += word;
  } else {
    text += is_signed ? std::to_string(static_cast<std::int64_t>(*value))
                      : std::to_string(static_cast<std::uint64_t>(*value));
  }
}

}  // namespace

Lines::Lines(std::string_view bytes) : rest_(bytes) {
  if (bytes.empty()) throw InvalidArgument("the file is empty");
  if (bytes.starts_with("\xff\xfe") || bytes.starts_with("\xfe\xff")) {
    throw InvalidArgument("it is UTF-16 text; save it as ASCII or UTF-8");
  }
  const std::string_view first = bytes.substr(0, bytes.find('\n'));
  if (first.substr(0, first.find_last_not_of('\r') + 1).find('\r') != first.npos) {
    throw InvalidArgument("its lines end in CR alone; save it with LF or CRLF");
  }
  if (bytes.starts_with(byte_order_mark)) rest_.remove_prefix(byte_order_mark.size());
}

std::span<const std::string_view> Lines::next() {
  words_.clear();
  while (words_.empty() && !rest_.empty()) {
    const std::string_view line = rest_.substr(0, rest_.find('\n'));
    rest_.remove_prefix(std::min(line.size() + 1, rest_.size()));
    ++number_;
    for (const auto* at = line.begin();
         (at = std::find_if_not(at, line.end(), is_space)) != line.end();) {
      if (words_.size() == max_words) fail("is too long for this format");
      const auto* end = std::find_if(at, line.end(), is_space);
      words_.emplace_back(at, end);
      at = end;
    }
  }
  return words_;
}

void Lines::fail(const std::string& problem) const {
  throw InvalidArgument("line " + std::to_string(number_) + " " + problem +
                        (rest_.empty() ? "; the file ends there, and may be cut short" : ""));
}

std::size_t Lines::count(std::string_view word) const {
  const auto value = io::to_number<std::uint32_t>(word);
  if (!value) fail("has " + io::excerpt(word) + " where a count below 2^32 belongs");
  return *value;
}

void cut_short(std::size_t points, std::size_t held) {
  throw InvalidArgument("it is cut short: the header promises " + std::to_string(points) +
                        " points, and the file holds " + std::to_string(held));
}

void take_binary(std::string_view bytes, SensorFile& file) {
  const std::size_t held = bytes.size() / file.point_step();
  if (held < file.points) cut_short(file.points, held);
  check_size(file);
  file.body = bytes.substr(0, file.points * file.point_step());
}

void take_text(Lines& lines, SensorFile& file) {
  std::size_t values = 0;
  for (const SensorField& field : file.fields) values += field.count;
  for (std::size_t point = 0; point < file.points; ++point) {
    auto words = lines.next();
    if (words.size() < values && lines.rest().empty()) cut_short(file.points, point);
    if (words.size() != values) {
      lines.fail("has " + std::to_string(words.size()) +
                 " values, and the header gives each point " + std::to_string(values) +
                 ", separated by spaces");
    }
    for (const SensorField& field : file.fields) {
      if (field.usable()) {
        append_value(words.front(), field, lines, file.text);
        file.text += ' ';
      }
      words = words.subspan(field.count);
    }
    file.text.back() = '\n';
  }
  std::erase_if(file.fields, [](const SensorField& field) { return !field.usable(); });
  check_size(file);
}

}  // namespace pillarize::cli
