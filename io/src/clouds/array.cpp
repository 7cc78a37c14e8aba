#include <algorithm>

#include "../npy_header.hpp"
#include "pillarize/io/npy.hpp"
#include "pillarize/text.hpp"
#include "records.hpp"

namespace pillarize::io {
namespace {

[[noreturn]] void unsupported() {
  throw InvalidArgument("its structured type is damaged, or has nested fields or objects");
}

/// Takes a Python string, and the comma after it, from the start of `text`.
std::string_view take_string(std::string_view& text) {
  if (!text.starts_with('\'') && !text.starts_with('"')) unsupported();
  const std::size_t end = text.find(text.front(), 1);
  if (end == std::string_view::npos) unsupported();
  const std::string_view inside = text.substr(1, end - 1);
  text.remove_prefix(std::min(text.find_first_not_of(", ", end + 1), text.size()));
  return inside;
}

/// `code` is such as "<f4". Strings, dates and the gaps between fields become padding.
StoredField to_field(std::string_view name, std::string_view code, std::size_t count) {
  if (code.size() < 3) unsupported();
  if (const auto type = type_of_code(code.substr(1))) return {to_text(name), *type, count};
  const std::size_t size = to_count(code.substr(2, code.find('[') - 2)) * (code[1] == 'U' ? 4 : 1);
  if (size > max_file_bytes / std::max<std::size_t>(count, 1)) unsupported();
  return {to_text(name), ScalarType::uint8, size * count, true};
}

std::size_t product(std::span<const std::int64_t> shape) {
  double count = 1;
  for (const std::int64_t extent : shape) count = std::min<double>(count * extent, max_file_bytes);
  return static_cast<std::size_t>(count);
}

/// The type is a list such as [('x', '<f4'), ('normal', '<f4', (3,))].
Cloud read_structured(const CloudFile& file, const NpyParts& array) {
  if (array.fortran_order && array.shape.size() > 1) {
    throw InvalidArgument("its structured array is in Fortran order; save it in C order");
  }
  Records records{.points = product(array.shape), .last = false};
  std::vector<bool> big_endian;
  for (std::string_view rest = array.type.substr(1); rest.starts_with('(');) {
    rest.remove_prefix(1);
    const std::string_view name = take_string(rest);
    const std::string_view code = take_string(rest);
    const std::size_t count = rest.starts_with('(') ? product(parse_shape(rest)) : 1;
    records.fields.push_back(to_field(name, code, count));
    if (records.fields.size() > max_stored_fields) unsupported();
    if (records.fields.back().usable()) big_endian.push_back(code.starts_with('>'));
    rest.remove_prefix(std::min(rest.find_first_not_of("), ", rest.find(')')), rest.size()));
  }
  if (big_endian.empty()) throw InvalidArgument("its structured array has no field of one number");
  Cloud cloud = read_binary(file, records, Bytes{array.elements}.text());
  if (std::ranges::count(big_endian, true) == 0) return cloud;
  const Bytes rows = allocate(cloud.data.size(), file.allocator);
  std::ranges::copy(cloud.data, rows.data.begin());
  for (std::size_t f = 0; f < cloud.fields.size(); ++f) {
    const Field& field = cloud.fields[f];
    for (std::size_t i = 0; big_endian[f] && i < cloud.size(); ++i) {
      std::ranges::reverse(
          rows.data.subspan(i * cloud.point_step + field.offset, size_of(field.type)));
    }
  }
  cloud.data = rows.data;
  cloud.owner = rows.owner;
  return cloud;
}

}  // namespace

Cloud read_array(const CloudFile& file) {
  if (const NpyParts parts = split_npy(file.bytes); parts.type.starts_with('[')) {
    return read_structured(file, parts);
  }
  const Tensor array = parse_npy(file.bytes);
  const auto& shape = array.shape;
  if (shape.size() != 2 && shape.size() != 3) {
    throw InvalidArgument("its array has " + to_text(shape.size()) +
                          " dimensions; points are [N, C] or [H, W, C]");
  }
  if (std::cmp_greater(shape.back(), max_stored_fields)) {
    throw InvalidArgument("its array has " + to_text(shape.back()) + " columns; is it transposed?");
  }
  Cloud cloud = Cloud::packed(array.bytes(), array.type, std::vector<std::string>(shape.back()));
  cloud.owner = array.owner;
  return cloud;
}

}  // namespace pillarize::io
