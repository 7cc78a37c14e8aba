#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "pillarize/error.hpp"
#include "pillarize/io/file.hpp"
#include "pillarize/scalar.hpp"

namespace pillarize::io {

/// A sound .npy whose elements are not plain numbers.
class NotNumeric : public InvalidArgument {
 public:
  using InvalidArgument::InvalidArgument;
};

/// An .npy taken apart.
struct NpyParts {
  /// The header from the start of its `descr`: a code in quotes, or a list of fields.
  std::string_view type;
  bool fortran_order;
  std::vector<std::int64_t> shape;
  std::span<std::byte> elements;
};

/// Both throw InvalidArgument.
NpyParts split_npy(const Bytes& file);
/// The tuple at the start of `text`.
std::vector<std::int64_t> parse_shape(std::string_view text);

/// NumPy's code for a type, such as "<f4".
std::string npy_type(ScalarType type);

/// The type of such a code without its byte order, such as "f4".
std::optional<ScalarType> type_of_code(std::string_view code);

/// All that comes before the elements of a C-order array.
std::string npy_header(std::string_view type, std::span<const std::int64_t> shape);

}  // namespace pillarize::io
