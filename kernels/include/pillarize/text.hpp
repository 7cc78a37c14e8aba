#pragma once

#include <algorithm>
#include <array>
#include <charconv>
#include <concepts>
#include <optional>
#include <ranges>
#include <string>
#include <string_view>
#include <vector>

// Numbers and names in specs, files and messages.

namespace pillarize {

inline std::string to_text(std::string_view text) { return std::string(text); }

/// The shortest text that reads back to the same number, in any locale.
template <typename Number>
  requires std::integral<Number> || std::floating_point<Number>
std::string to_text(Number number) {
  std::array<char, 32> buffer{};
  return {buffer.data(), std::to_chars(buffer.data(), buffer.data() + buffer.size(), number).ptr};
}

template <typename Range>
std::string join(const Range& items, std::string_view separator = ", ") {
  std::string text;
  std::string_view before;
  for (const auto& item : items) {
    text.append(before).append(to_text(item));
    before = separator;
  }
  return text;
}

inline std::string_view trim(std::string_view text) {
  text.remove_prefix(std::min(text.find_first_not_of(" \t"), text.size()));
  return text.substr(0, text.find_last_not_of(" \t") + 1);
}

/// The items of a list, each trimmed. Empty text has none.
inline std::vector<std::string_view> split(std::string_view text, char separator = ',') {
  std::vector<std::string_view> items;
  for (std::size_t start = 0; !text.empty() && start <= text.size();) {
    const std::size_t end = std::min(text.find(separator, start), text.size());
    items.push_back(trim(text.substr(start, end - start)));
    start = end + 1;
  }
  return items;
}

/// A user's text, made fit for a one-line message. Bytes that are not printable ASCII are escaped.
inline std::string quote(std::string_view text, std::size_t longest = 120) {
  constexpr std::string_view digits = "0123456789abcdef";
  std::string shown = "'";
  for (const unsigned char c : text.substr(0, longest)) {
    if (const std::size_t usual = std::string_view("\t\n\r").find(c); usual != std::string::npos) {
      shown += {'\\', "tnr"[usual]};
    } else if (c < ' ' || c > '~') {
      shown += {'\\', 'x', digits[c / 16], digits[c % 16]};
    } else {
      shown += static_cast<char>(c);
    }
  }
  return shown + (text.size() > longest ? "...'" : "'");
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

}  // namespace pillarize
