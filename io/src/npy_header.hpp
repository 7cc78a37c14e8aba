#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>

#include "pillarize/error.hpp"
#include "pillarize/scalar.hpp"

namespace pillarize::io {

/// A sound .npy whose elements are not plain numbers.
class NotNumeric : public InvalidArgument {
 public:
  using InvalidArgument::InvalidArgument;
};

/// NumPy's code for a type, such as "<f4".
std::string npy_type(ScalarType type);

/// The type of such a code without its byte order, such as "f4".
std::optional<ScalarType> type_of_code(std::string_view code);

/// All that comes before the elements of a C-order array.
std::string npy_header(std::string_view type, std::span<const std::int64_t> shape);

}  // namespace pillarize::io
