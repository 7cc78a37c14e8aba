#pragma once

#include <algorithm>
#include <string>
#include <string_view>
#include <vector>

#include "pillarize/text.hpp"

namespace pillarize::io {

using pillarize::to_number;

/// As split() reads them, unless another separator is given.
template <typename Texts>
std::string join(const Texts& texts, std::string_view separator = ",") {
  return pillarize::join(texts, separator);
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

/// With the ASCII letters in lower case, in any locale.
inline std::string to_lower(std::string text) {
  for (char& letter : text) {
    if (letter >= 'A' && letter <= 'Z') letter += 'a' - 'A';
  }
  return text;
}

/// A piece of a file, in quotes and cut short, for a message.
inline std::string excerpt(std::string_view text) { return quote(text, 40); }

}  // namespace pillarize::io
