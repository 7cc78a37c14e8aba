#include "records.hpp"

#include <lzf.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <cstring>
#include <limits>

#include "numbers.hpp"
#include "pillarize/text.hpp"

namespace pillarize::io {
namespace {

/// LZF's longest match is 264 bytes, and takes 3.
constexpr std::size_t best_lzf_ratio = 88;

[[noreturn]] void cut_short(std::size_t promised, std::size_t held, const char* what = "points") {
  throw InvalidArgument("it is cut short: the header promises " + to_text(promised) + " " + what +
                        ", and the file holds " + to_text(held));
}

Cloud to_cloud(const Records& records, const Bytes& points) {
  Cloud cloud{.data = points.data, .width = records.points, .owner = points.owner};
  for (const StoredField& field : records.fields) {
    const auto offset = static_cast<std::uint32_t>(cloud.point_step);
    if (field.usable()) cloud.fields.push_back({field.name, offset, field.type});
    cloud.point_step += field.bytes();
  }
  if (cloud.point_step > std::numeric_limits<std::int32_t>::max()) {
    throw InvalidArgument("each point would take " + to_text(cloud.point_step) + " bytes");
  }
  return cloud;
}

template <typename Real>
bool store_real(std::string_view& line, std::byte*& to) {
  Real value = 0;
  if (!take_number(line, value)) return false;
  std::memcpy(to, &value, sizeof value);
  to += sizeof value;
  return true;
}

/// A whole number may be written as a real one: numpy.savetxt writes 12 as 1.2e+01.
template <typename Integer>
bool store_integer(std::string_view& line, std::byte*& to) {
  using Limits = std::numeric_limits<Integer>;
  const char* start = line.data();
  double real = 0;
  if (!take_number(line, real)) return false;
  const auto exact = to_number<Integer>({start, line.data()});
  if (!exact && !(real == std::trunc(real) && real >= Limits::min() &&
                  real < std::ldexp(1, Limits::digits))) {
    return false;
  }
  const Integer value = exact ? *exact : static_cast<Integer>(real);
  std::memcpy(to, &value, sizeof value);
  to += sizeof value;
  return true;
}

/// Takes one of a field's values from the start of `line`, and stores it if the field is usable.
bool store_value(const StoredField& field, std::string_view& line, std::byte*& to) {
  // In the order of ScalarType.
  static constexpr std::array stores{store_integer<std::int8_t>,  store_integer<std::uint8_t>,
                                     store_integer<std::int16_t>, store_integer<std::uint16_t>,
                                     store_integer<std::int32_t>, store_integer<std::uint32_t>,
                                     store_real<float>,           store_real<double>,
                                     store_integer<std::int64_t>, store_integer<std::uint64_t>};
  if (!field.usable()) return !take_word(line).empty();
  skip_spaces(line);
  return stores[static_cast<std::size_t>(field.type) - 1](line, to) &&
         (line.empty() || is_space(line.front()));
}

/// Returns how many of the line's values were sound, and leaves in `line` what follows them.
std::size_t store_row(const Records& records, std::string_view& line, std::byte* to) {
  std::size_t stored = 0;
  for (const StoredField& field : records.fields) {
    for (std::size_t i = 0; i < field.count; ++i, ++stored) {
      if (!store_value(field, line, to)) return stored;
    }
  }
  return stored;
}

[[noreturn]] void refuse_value(const Records& records, std::size_t place, std::string_view word,
                               const Lines& lines) {
  auto field = records.fields.begin();
  for (; place >= field->count; ++field) place -= field->count;
  lines.fail("has " + quote(word) + " for " + quote(field->name) + ", which " +
             (to_number<double>(word) ? "does not fit its type, " + to_text(name_of(field->type))
              : word.find(',') == std::string_view::npos ? "is not a number"
                                                         : "has a comma"));
}

}  // namespace

std::size_t Records::point_step() const {
  std::size_t step = 0;
  for (const StoredField& field : fields) step += field.bytes();
  return step;
}

Cloud read_text(const CloudFile& file, Records records, Lines& lines) {
  std::size_t values = 0;
  std::size_t step = 0;
  for (const StoredField& field : records.fields) {
    values += field.count;
    step += field.usable() ? field.bytes() : 0;
  }
  // A value takes at least a digit and a space.
  const std::size_t room = std::min(records.points, lines.rest().size() / (2 * values) + 2);
  const Bytes rows = allocate(room * step, file.allocator);
  for (std::size_t point = 0; point < records.points; ++point) {
    const std::string_view line = lines.next_line();
    std::string_view rest = line;
    const std::size_t sound = store_row(records, rest, rows.data.data() + point * step);
    if (sound == values && rest.empty()) continue;
    const auto words = lines.words_of(line);
    if (words.size() < values && lines.rest().empty()) cut_short(records.points, point);
    if (words.size() == values) refuse_value(records, sound, words[sound], lines);
    lines.fail("has " + to_text(words.size()) + " values, and the header gives each point " +
               to_text(values) + ", separated by spaces");
  }
  std::erase_if(records.fields, [](const StoredField& field) { return !field.usable(); });
  return to_cloud(records, rows);
}

Cloud read_binary(const CloudFile& file, const Records& records, std::string_view body) {
  const std::size_t step = records.point_step();
  if (body.size() / step < records.points) cut_short(records.points, body.size() / step);
  const std::size_t start = body.data() - file.bytes.text().data();
  const auto stored = file.bytes.data.subspan(start, records.points * step);
  // Unaligned floats take longer to read than to copy.
  if (start % sizeof(float) == 0 || step % sizeof(float) != 0) {
    return to_cloud(records, {stored, file.bytes.owner});
  }
  const Bytes rows = allocate(stored.size(), file.allocator);
  std::ranges::copy(stored, rows.data.begin());
  return to_cloud(records, rows);
}

Cloud read_compressed(const CloudFile& file, Records records, std::string_view body) {
  if (records.points == 0) return to_cloud(records, {});
  std::array<std::uint32_t, 2> sizes{};
  if (body.size() < sizeof sizes) cut_short(records.points, 0);
  std::memcpy(sizes.data(), body.data(), sizeof sizes);
  body.remove_prefix(sizeof sizes);
  const std::size_t packed = sizes[0];
  const std::size_t unpacked = sizes[1];
  if (body.size() < packed) cut_short(packed, body.size(), "compressed bytes");
  const auto fits = [&] {
    return unpacked % records.point_step() == 0 &&
           unpacked / records.point_step() == records.points;
  };
  // PCL leaves padding out of compressed points, and other writers keep it.
  if (!fits())
    std::erase_if(records.fields, [](const StoredField& field) { return field.padding; });
  if (!fits() || unpacked > packed * best_lzf_ratio) {
    throw InvalidArgument("its " + to_text(packed) + " compressed bytes cannot be the " +
                          to_text(records.points) + " points that the header promises");
  }
  const Bytes columns = allocate(unpacked, file.allocator);
  if (lzf_decompress(body.data(), packed, columns.data.data(), unpacked) != unpacked) {
    throw InvalidArgument("its compressed points are damaged");
  }
  const Bytes rows = allocate(unpacked, file.allocator);
  const std::size_t step = records.point_step();
  const std::byte* from = columns.data.data();
  for (std::size_t offset = 0; const StoredField& field : records.fields) {
    const auto interleave = [&](auto size) {
      for (std::size_t at = offset; at < unpacked; at += step, from += size) {
        std::memcpy(&rows.data[at], from, size);
      }
    };
    // With a constant size, the copy is one instruction.
    field.bytes() == 4 ? interleave(std::integral_constant<std::size_t, 4>())
                       : interleave(field.bytes());
    offset += field.bytes();
  }
  return to_cloud(records, rows);
}

}  // namespace pillarize::io
