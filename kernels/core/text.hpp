#pragma once

#include <string>

#include "pillarize/error.hpp"
#include "pillarize/text.hpp"

namespace pillarize {

template <typename... Parts>
std::string concat(const Parts&... parts) {
  std::string text;
  (text.append(to_text(parts)), ...);
  return text;
}

template <typename... Parts>
[[noreturn, gnu::cold, gnu::noinline]] void refuse(const Parts&... parts) {
  throw InvalidArgument(concat(parts...));
}

}  // namespace pillarize
