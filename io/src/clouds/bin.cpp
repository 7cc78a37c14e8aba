#include <algorithm>
#include <bit>
#include <cmath>

#include "pillarize/columns.hpp"
#include "pillarize/text.hpp"
#include "readers.hpp"
#include "width.hpp"

namespace pillarize::io {
namespace {

using Names = std::vector<std::string>;

const std::string name_them = "; name its columns with `columns` (--columns)";

/// Fewer values than this show nothing for sure.
constexpr std::size_t min_values = 200;

/// The share of one column's values that pass a test, from a sample.
double share(Floats values, std::size_t width, std::size_t column, bool (*passes)(float)) {
  constexpr std::size_t samples = 199;
  double count = 0;
  for (std::size_t i = 0; i < samples; ++i) {
    count += passes(values[i * (values.size() / width) / samples * width + column]) ? 1 : 0;
  }
  return count / samples;
}

/// The largest floats pass for lengths, as some drivers mark a missing return with them.
bool is_no_length(float value) {
  const float size = std::abs(value);
  return (size > 1e12F && size < 1e37F) || (size > 0 && size < 1e-18F);
}

/// The low half of a float32 is noise, so it often lies outside the range of a scan's float16s.
bool holds_halves(Floats values, std::size_t width) {
  const auto busy = [](float value) { return std::bit_cast<std::uint32_t>(value) % 256 != 0; };
  const auto noise = [](float value) {
    const std::uint32_t low = std::bit_cast<std::uint32_t>(value) & 0x7fffU;
    return low != 0 && (low < 0x0800 || (low > 0x6c00 && low < 0x7c00));
  };
  const auto odd = [](float v) { return v != 0 && (std::abs(v) < 1e-4F || std::abs(v) > 2e7F); };
  const auto in_xyz = [&](bool (*passes)(float)) {
    return share(values, width, 0, passes) + share(values, width, 1, passes) +
           share(values, width, 2, passes);
  };
  const double in_use = in_xyz(busy);
  return in_use > 0.4 && in_xyz(noise) < 0.04 * in_use && in_xyz(odd) > 0.05 * in_use;
}

/// The high half of a scan's float64 reads as a float32 of a few units. Its low half is noise, or
/// nearly all zeros if it was once a float32.
bool holds_doubles(Floats values) {
  const auto high = [](float v) {
    return v == 0 || std::isnan(v) || (std::abs(v) > 0.1F && std::abs(v) < 64);
  };
  const auto fraction = [](float v) { return v != std::trunc(v); };
  const auto zeros = [](float v) { return std::bit_cast<std::uint32_t>(v) << 3U == 0; };
  return share(values, 2, 1, high) > 0.9 && share(values, 2, 1, fraction) > 0.15 &&
         (share(values, 2, 0, is_no_length) > 0.1 || share(values, 2, 0, zeros) > 0.99);
}

/// Refuses values that are not rows of float32. Made-up points can look like some of those, as when
/// every x and z is 0. That finding is returned, and is empty if there is none.
std::string check_encoding(Floats values, const Periods& periods, std::size_t width) {
  const auto refuse = [](const std::string& finding) {
    throw InvalidArgument("its values " + finding + ", and not rows of float32; convert them, or " +
                          "describe them, as an .npy does");
  };
  if (holds_halves(values, width)) refuse("look like float16, or big-endian");
  const bool doubles = holds_doubles(values);
  if (doubles && share(values, 2, 0, is_no_length) > 0.1) refuse("look like float64");
  if (share(values, width, 0, is_no_length) > 0.2) refuse("look like text, integers or big-endian");
  if (doubles) return "its values look like float64";
  return periods.transposed() ? "its values look transposed, with one column after another" : "";
}

/// Which of the `allowed` widths the bytes have. Values that speak against those are refused,
/// unless there is a `warn`.
std::size_t find_width(std::span<const std::byte> bytes, std::vector<std::size_t> allowed,
                       const std::string& names, const Warn& warn = {}) {
  const Floats values{bytes};
  const std::string expected = to_text(allowed.front()) + " (" + names + ")";
  const auto is_cut = [&](std::size_t width) { return bytes.size() % (width * 4) != 0; };
  const Periods periods(values.size() < min_values ? Floats() : values);
  const std::size_t shown = periods.width(allowed.front());
  const auto doubt = [&](const std::string& finding, const std::string& remedy) {
    if (!warn || is_cut(allowed.front())) throw InvalidArgument(finding + remedy);
    warn(finding + "; it is read with the columns given");
  };
  const std::string encoding =
      values.size() < min_values ? "" : check_encoding(values, periods, shown > 0 ? shown : 4);
  if (!encoding.empty()) {
    doubt(encoding,
          ", and must be rows of float32; if they are, say so with `columns` (--columns)");
  } else if (std::ranges::count(allowed, shown) > 0) {
    allowed = {shown};
  } else if (shown > 0) {
    doubt("its values fit " + to_text(shown) + " columns, not " + expected, name_them);
  }
  std::erase_if(allowed, is_cut);
  if (allowed.size() == 1) return allowed.front();
  if (!allowed.empty()) {
    throw InvalidArgument("it could have " + join(allowed, " or ") + " columns" + name_them);
  }
  for (std::size_t width = 3; shown == 0 && width <= 8; ++width) {
    if (!is_cut(width)) allowed.push_back(width);
  }
  throw InvalidArgument(
      "its " + to_text(bytes.size()) + " bytes are not whole points of " + expected +
      " float32 columns: it is cut short" +
      (allowed.empty() ? "" : ", or has " + join(allowed, " or ") + " columns" + name_them));
}

/// Whether a scan too short to show its width could be rows of four. Read as rows of five, it would
/// have x, y and z in turn where the ring, or else a time lag, belongs.
bool may_lack_ring(Floats values) {
  constexpr std::size_t width = 5;
  constexpr std::size_t enough_points = 100;
  if (values.size() >= enough_points * width || values.size() % (4 * width) != 0) return false;
  for (std::size_t i = width - 1; i < values.size(); i += width) {
    const bool ring_or_lag =
        values[i] >= 0 && (values[i] == std::trunc(values[i]) || values[i] < 1);
    if (!ring_or_lag) return true;
  }
  return false;
}

}  // namespace

void check_rows(std::span<const std::byte> bytes, const Names& columns) {
  if (!columns.empty()) find_width(bytes, {columns.size()}, join(columns, ","));
}

bool is_nuscenes(const Bytes& file, const Columns& columns) {
  const ResolvedSpec spec = columns.spec.value_or(ResolvedSpec{});
  const bool for_arrays = !columns.assumed.empty();
  const Names& stated = for_arrays ? columns.assumed : spec.default_columns;
  if (stated.empty()) {
    if (!may_lack_ring({file.data})) return true;
    throw InvalidArgument("its suffix says " + join(nuscenes_columns, ",") +
                          ", but its fifth column is no ring, and it could have 4" + name_them);
  }
  if (const std::size_t width = nuscenes_columns.size(); stated.size() != width) {
    return find_width(file.data, {width, stated.size()}, join(nuscenes_columns, ",")) == width;
  }
  for (const std::string& name : spec.fields) {
    const auto offset_in = [&](const Names& names) {
      const auto fields = Cloud::packed({}, ScalarType::float32, names).fields;
      const auto field = find_field(spec, fields, name);
      return field ? std::optional(field->offset) : std::nullopt;
    };
    // Arrays of nuScenes' sweeps have a time lag where its files have the ring.
    if (for_arrays && name == "time_lag") continue;
    if (offset_in(stated) != offset_in(nuscenes_columns)) {
      throw InvalidArgument("its suffix says " + join(nuscenes_columns, ",") +
                            ", as nuScenes has, but the spec says " + join(stated, ",") +
                            name_them);
    }
  }
  return true;
}

Cloud read_bin(const CloudFile& file) {
  for (const std::string_view start : {"\x93NUMPY", "# .PCD", "VERSION ", "ply\n", "ply\r\n"}) {
    if (file.bytes.text().starts_with(start)) {
      throw InvalidArgument("it starts with a header, " + quote(start) +
                            ", and a .bin has none; give it the suffix of its format");
    }
  }
  const auto bytes = file.bytes.data;
  std::size_t width = 0;
  if (!file.given.empty()) {
    width = find_width(bytes, {file.given.size()}, join(file.given, ","), file.warn);
  } else if (!file.spec.fields.empty()) {
    const auto allowed = unnamed_widths(file.spec);
    width = find_width(bytes, allowed, join(unnamed_columns(file.spec, allowed.front()), ","));
  } else {
    const std::size_t shown = Periods({bytes}).width();
    width = find_width(bytes, {shown > 0 ? shown : 4}, "unnamed");
  }
  Cloud cloud = Cloud::packed(bytes, ScalarType::float32, Names(width));
  cloud.owner = file.bytes.owner;
  return cloud;
}

}  // namespace pillarize::io
