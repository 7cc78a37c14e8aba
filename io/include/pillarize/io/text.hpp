#pragma once

#include <algorithm>
#include <charconv>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace pillarize::io {

template <typename Texts>
std::string join(const Texts& texts, std::string_view separator = ",") {
  std::string joined;
  std::string_view before;
  for (const auto& text : texts) {
    joined.append(before).append(text);
    before = separator;
  }
  return joined;
}

/// The items between commas, without the spaces around them. Empty text has none.
inline std::vector<std::string> split(std::string_view text) {
  std::vector<std::string> items;
  for (std::size_t start = 0; !text.empty() && start <= text.size();) {
    const std::size_t end = std::min(text.find(',', start), text.size());
    std::string& item = items.emplace_back(text.substr(start, end - start));
    item.erase(item.find_last_not_of(' ') + 1).erase(0, item.find_first_not_of(' '));
    start = end + 1;
  }
  return items;
}

/// The number that is all of `text`, in any locale.
template <typename Number>
std::optional<Number> to_number(std::string_view text) {
  if (text.starts_with('+') && !text.starts_with("+-")) text.remove_prefix(1);
  Number value{};
  const auto [stop, error] = std::from_chars(text.data(), text.data() + text.size(), value);
  return error == std::errc{} && stop == text.data() + text.size() ? std::optional(value)
                                                                   : std::nullopt;
}

/// With the ASCII letters in lower case, in any locale.
inline std::string to_lower(std::string text) {
  for (char& letter : text) {
    if (letter >= 'A' && letter <= 'Z') letter += 'a' - 'A';
  }
  return text;
}

/// A piece of a file, in quotes and cut short, for a message.
inline std::string excerpt(std::string_view text) {
  constexpr std::size_t longest = 40;
  std::string shown(text.substr(0, longest));
  for (char& letter : shown) {
    if (letter < ' ' || letter > '~') letter = '?';
  }
  return "'" + shown + (text.size() > longest ? "...'" : "'");
}

}  // namespace pillarize::io
