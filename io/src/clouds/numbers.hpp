#pragma once

#include <fast_float/fast_float.h>

#include <string_view>

namespace pillarize::io {

/// Takes a number from the start of `text`, in any locale. Returns whether there was one.
template <typename Real>
bool take_number(std::string_view& text, Real& value, char decimal_mark = '.') {
  if (text.starts_with('+') && !text.starts_with("+-")) text.remove_prefix(1);
  const auto [stop, error] = fast_float::from_chars_advanced(
      text.data(), text.data() + text.size(), value,
      fast_float::parse_options(fast_float::chars_format::general, decimal_mark));
  text.remove_prefix(stop - text.data());
  return error != std::errc::invalid_argument;
}

}  // namespace pillarize::io
