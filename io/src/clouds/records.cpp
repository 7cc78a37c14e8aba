#include "records.hpp"

#include <lzf.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <cstring>
#include <limits>

#include "pillarize/text.hpp"

namespace pillarize::io {
namespace {

/// LZF's longest match is 264 bytes, and takes 3.
constexpr std::size_t best_lzf_ratio = 88;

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

/// Returns whether the word is a number that fits the type.
template <typename Number>
bool store(std::string_view word, std::byte* to) {
  using Limits = std::numeric_limits<Number>;
  std::optional<Number> value = parse_number<Number>(word);
  // numpy.savetxt writes 12 as 1.2e+01.
  if (const double real = value ? NAN : parse_number<double>(word).value_or(NAN);
      real == std::trunc(real) && real >= Limits::min() && real < std::ldexp(1, Limits::digits)) {
    value = real;
  }
  if (value) std::memcpy(to, &*value, sizeof(Number));
  return value.has_value();
}

void store_value(const StoredField& field, std::string_view word, std::byte* to,
                 const Lines& lines) {
  // In the order of ScalarType.
  static constexpr std::array stores{
      store<std::int8_t>,  store<std::uint8_t>,  store<std::int16_t>, store<std::uint16_t>,
      store<std::int32_t>, store<std::uint32_t>, store<float>,        store<double>,
      store<std::int64_t>, store<std::uint64_t>};
  if (stores[static_cast<std::size_t>(field.type) - 1](word, to)) return;
  lines.fail("has " + quote(word) + " for " + quote(field.name) + ", which " +
             (parse_number<double>(word) ? "does not fit its type, " + to_text(name_of(field.type))
              : word.find(',') == std::string_view::npos ? "is not a number"
                                                         : "has a comma"));
}

/// Takes the count of the points that are there, over a smaller one in the header.
void recount(const CloudFile& file, Records& records, std::size_t held) {
  if (held == records.points) return;
  file.warn("its header has " + to_text(records.points) + " points, and all " + to_text(held) +
            " that it holds are read");
  records.points = held;
}

/// The lines that start with a number, once those that are promised have been passed. Text may
/// follow them, but no more points.
std::size_t count_lines(Lines lines, std::size_t promised, std::size_t values) {
  const auto is_number = [](std::string_view word) {
    return parse_number<double>(word).has_value();
  };
  std::size_t count = 0;
  while (count < promised && !lines.next_line().empty()) ++count;
  auto words = lines.next();
  for (; !words.empty() && is_number(words.front()); words = lines.next()) ++count;
  for (; !words.empty(); words = lines.next()) {
    if (words.size() == values && std::ranges::all_of(words, is_number)) {
      lines.fail("is a point, after text that ends those of the header; were two files joined?");
    }
  }
  return std::max(count, promised);
}

/// PCL pads its files with zeros, and others leave a line end or a signature. Anything else that
/// follows the promised points could be more of them.
void account_for_tail(const CloudFile& file, Records& records, std::string_view tail) {
  const std::size_t step = records.point_step();
  const std::size_t used = tail.find_last_not_of('\0') + 1;
  if (used == 0 || tail.size() < step) return;
  // Zeros at the end could be padding, or points that had no return.
  if (records.points == 0 && tail.size() % step == 0 && tail.size() - used < step) {
    return recount(file, records, tail.size() / step);
  }
  const auto is_text = [](char c) { return c == '\n' || c == '\r' || (c >= ' ' && c <= '~'); };
  if (std::ranges::count_if(tail.substr(0, used), is_text) * 4 >= std::ptrdiff_t(used) * 3) return;
  throw InvalidArgument("the header has " + to_text(records.points) +
                        " points, but data for up to " + to_text(tail.size() / step) +
                        " more follows them; correct the header");
}

}  // namespace

void cut_short(std::size_t promised, std::size_t held, const char* what) {
  throw InvalidArgument("it is cut short: the header promises " + to_text(promised) + " " + what +
                        ", and the file holds " + to_text(held));
}

std::size_t Records::point_step() const {
  std::size_t step = 0;
  for (const StoredField& field : fields) step += field.bytes();
  return step;
}

Cloud read_text(const CloudFile& file, Records records, Lines& lines) {
  std::size_t values = 0;
  for (const StoredField& field : records.fields) values += field.count;
  if (records.last) recount(file, records, count_lines(lines, records.points, values));
  Records kept = records;
  std::erase_if(kept.fields, [](const StoredField& field) { return !field.usable(); });
  const std::size_t step = kept.point_step();
  // A value takes at least a digit and a space.
  const std::size_t room = std::min(records.points, lines.rest().size() / (2 * values) + 1);
  const Bytes rows = allocate(room * step, file.allocator);
  Cloud cloud = to_cloud(kept, rows);
  for (std::size_t point = 0; point < records.points; ++point) {
    const auto words = lines.next();
    if (words.size() < values && lines.rest().empty()) cut_short(records.points, point);
    if (words.size() != values) {
      lines.fail("has " + to_text(words.size()) + " values, and the header gives each point " +
                 to_text(values) + ", separated by spaces");
    }
    auto word = words.begin();
    auto target = cloud.fields.begin();
    for (const StoredField& field : records.fields) {
      if (field.usable())
        store_value(field, *word, &rows.data[point * step + target++->offset], lines);
      word += field.count;
    }
  }
  return cloud;
}

Cloud read_binary(const CloudFile& file, Records records, std::string_view body) {
  const std::size_t step = records.point_step();
  if (body.size() / step < records.points) cut_short(records.points, body.size() / step);
  if (records.last) account_for_tail(file, records, body.substr(records.points * step));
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
  std::array<std::uint32_t, 2> sizes{};
  std::memcpy(sizes.data(), body.data(), std::min(sizeof sizes, body.size()));
  if (records.points == 0 && sizes[1] == 0) return to_cloud(records, {});
  if (body.size() < sizeof sizes) cut_short(records.points, 0);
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
