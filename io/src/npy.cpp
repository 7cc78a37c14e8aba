#include "pillarize/io/npy.hpp"

#include <algorithm>
#include <array>
#include <bit>
#include <cstring>
#include <functional>
#include <numeric>
#include <utility>

#include "npy_header.hpp"
#include "pillarize/text.hpp"

namespace pillarize::io {
namespace {

using Shape = std::vector<std::int64_t>;

constexpr std::string_view magic = "\x93NUMPY";
constexpr std::size_t max_dimensions = 64;

/// In the order of ScalarType.
constexpr std::array<std::string_view, 11> type_codes{"i1", "u1", "i2", "u2", "i4", "u4",
                                                      "f4", "f8", "i8", "u8", "f2"};

struct Header {
  ScalarType type = ScalarType::uint8;
  bool big_endian = false;
  bool fortran_order = false;
  Shape shape{};
};

[[noreturn]] void damaged(std::string_view key) {
  throw InvalidArgument("the .npy header has no valid '" + std::string(key) + "'");
}

/// The header, a Python dict, from the start of one key's value.
std::string_view value_of(std::string_view dict, std::string_view key) {
  // The fields of a structured type come first, and may be named as a later key is.
  const std::size_t colon = dict.find(':', key == "descr" ? dict.find(key) : dict.rfind(key));
  const std::size_t start = dict.find_first_not_of(": ", colon);
  if (start == std::string_view::npos) damaged(key);
  return dict.substr(start);
}

Header parse_header(const NpyParts& parts) {
  const std::string_view descr = parts.type;
  if (descr.starts_with('[')) {
    throw NotNumeric("it holds a structured array");
  }
  const std::size_t end = descr.find(descr.front(), 1);
  if (end == std::string_view::npos || end < 3) damaged("descr");
  const std::string_view code = descr.substr(2, end - 2);
  Header header{
      .big_endian = descr[1] == '>', .fortran_order = parts.fortran_order, .shape = parts.shape};
  if (code.starts_with('S') && header.shape.empty()) {
    const auto length = to_number<std::uint32_t>(code.substr(1));
    if (!length) damaged("descr");
    return {.shape = {*length}};
  }
  const auto type = type_of_code(code == "b1" ? "u1" : code);
  if (!type) {
    throw NotNumeric("its elements, of type " + quote(code) + ", are not integers or floats");
  }
  header.type = *type;
  if (header.shape.empty()) header.shape = {1};
  return header;
}

std::size_t byte_count(const Header& header, std::size_t held) {
  // Empty axes are passed over, so that no product of the others can overflow in a caller.
  double bytes = size_of(header.type);
  for (const std::int64_t extent : header.shape) bytes *= std::max<std::int64_t>(extent, 1);
  const bool empty = std::ranges::count(header.shape, 0) > 0;
  if (bytes > (empty ? max_file_bytes : held)) {
    throw InvalidArgument("it is cut short: the header promises more than its " +
                          std::to_string(held) + " bytes of data");
  }
  return empty ? 0 : static_cast<std::size_t>(bytes);
}

template <std::size_t size>
void rearrange(const Header& header, const std::byte* from, std::span<std::byte> to) {
  const Shape shape = header.fortran_order ? header.shape : Shape(1, to.size() / size);
  Shape strides(shape.size());
  std::exclusive_scan(shape.begin(), shape.end(), strides.begin(), std::int64_t{size},
                      std::multiplies{});
  const std::size_t last = shape.size() - 1;
  const std::int64_t step = strides[last];
  Shape index(last);
  for (std::byte* at = to.data(); at != to.data() + to.size();) {
    for (std::int64_t i = 0, count = shape[last]; i < count; ++i, at += size) {
      std::memcpy(at, from + i * step, size);
      if (header.big_endian) std::reverse(at, at + size);
    }
    for (std::size_t axis = last; axis-- > 0;) {
      from += strides[axis];
      if (++index[axis] < shape[axis]) break;
      from -= strides[axis] * std::exchange(index[axis], 0);
    }
  }
}

/// The elements aligned, little-endian and in C order: in place, if they already are.
Bytes plain_elements(const Header& header, Bytes elements) {
  const std::size_t size = size_of(header.type);
  const bool aligned = reinterpret_cast<std::uintptr_t>(elements.data.data()) % size == 0;
  if (aligned && !header.big_endian && !header.fortran_order) return elements;
  Bytes plain = allocate(elements.data.size());
  constexpr std::array by_size{rearrange<1>, rearrange<2>, rearrange<4>, rearrange<8>};
  by_size[std::countr_zero(size)](header, elements.data.data(), plain.data);
  return plain;
}

}  // namespace

Shape parse_shape(std::string_view text) {
  const std::size_t end = text.find(')');
  if (!text.starts_with('(') || end == std::string_view::npos) damaged("shape");
  Shape shape;
  // Python 2 wrote an L after long integers.
  for (std::size_t at = 1; (at = text.find_first_not_of(", L", at)) < end;) {
    const std::size_t stop = text.find_first_of(", L)", at);
    const auto extent = to_number<std::int64_t>(text.substr(at, stop - at));
    if (!extent || *extent < 0 || shape.size() == max_dimensions) damaged("shape");
    shape.push_back(*extent);
    at = stop;
  }
  return shape;
}

std::string npy_type(ScalarType type) {
  return std::string(size_of(type) == 1 ? "|" : "<").append(type_codes[static_cast<int>(type) - 1]);
}

std::optional<ScalarType> type_of_code(std::string_view code) {
  const auto* found = std::ranges::find(type_codes, code);
  if (found == type_codes.end()) return std::nullopt;
  return static_cast<ScalarType>(found - type_codes.begin() + 1);
}

std::string npy_header(std::string_view type, std::span<const std::int64_t> shape) {
  std::string dict = "{'descr': '" + std::string(type) + "', 'fortran_order': False, 'shape': (" +
                     join(shape) + (shape.size() == 1 ? ",), }" : "), }");
  dict.append(-(magic.size() + 4 + dict.size() + 1) % 64, ' ').push_back('\n');
  return std::string(magic) + '\1' + '\0' + static_cast<char>(dict.size() & 0xffU) +
         static_cast<char>(dict.size() >> 8U) + dict;
}

NpyParts split_npy(const Bytes& file) {
  const std::string_view text = file.text();
  if (!text.starts_with(magic)) throw InvalidArgument("it does not start as an .npy file does");
  const std::size_t length_at = magic.size() + 2;
  const std::size_t dict_at = length_at + (text.substr(magic.size()).starts_with('\1') ? 2 : 4);
  std::size_t length = 0;
  if (text.size() >= dict_at) std::memcpy(&length, &text[length_at], dict_at - length_at);
  if (text.size() < dict_at + length) throw InvalidArgument("it is cut short inside its header");

  const std::string_view dict = text.substr(dict_at, length);
  const std::string_view order = value_of(dict, "fortran_order");
  if (!order.starts_with("True") && !order.starts_with("False")) damaged("fortran_order");
  return {value_of(dict, "descr"), order.starts_with("True"), parse_shape(value_of(dict, "shape")),
          file.data.subspan(dict_at + length)};
}

Tensor parse_npy(const Bytes& file) {
  const NpyParts parts = split_npy(file);
  Header header = parse_header(parts);
  const auto rest = parts.elements;
  Bytes elements =
      plain_elements(header, {rest.first(byte_count(header, rest.size())), file.owner});
  return {.data = elements.data.data(),
          .type = header.type,
          .shape = std::move(header.shape),
          .owner = std::move(elements.owner)};
}

Tensor read_npy(const std::filesystem::path& path) {
  const Bytes file = read_file(path);
  return naming(path, [&] { return parse_npy(file); });
}

void write_npy(const std::filesystem::path& path, const Tensor& tensor) {
  if (tensor.device.is_cuda()) throw InvalidArgument("only a host tensor can be written");
  const std::string header = npy_header(npy_type(tensor.type), tensor.shape);
  const std::array<std::span<const std::byte>, 2> parts{std::as_bytes(std::span(header)),
                                                        tensor.bytes()};
  write_file(path, parts);
}

}  // namespace pillarize::io
