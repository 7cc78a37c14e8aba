#include <cmath>

#include "pillarize/columns.hpp"
#include "pillarize/text.hpp"
#include "readers.hpp"

namespace pillarize::io {
namespace {

using Names = std::vector<std::string>;

const std::string name_them = "name its columns with `columns` (--columns)";

std::span<const float> as_floats(std::span<const std::byte> bytes) {
  return {reinterpret_cast<const float*>(bytes.data()), bytes.size() / sizeof(float)};
}

/// Whether a fifth of the x values are too large or small for a length, as when text or doubles are
/// read as floats. The largest floats pass, as some drivers mark a missing return with them.
bool implausible(std::span<const float> values, std::size_t width) {
  constexpr std::size_t samples = 500;
  const std::size_t rows = values.size() / width;
  if (rows < samples) return false;
  std::size_t wild = 0;
  for (std::size_t i = 0; i < samples; ++i) {
    const float size = std::abs(values[i * rows / samples * width]);
    if ((size > 1e12F && size < 1e37F) || (size > 0 && size < 1e-18F)) ++wild;
  }
  return wild * 5 > samples;
}

std::string dividing_widths(std::size_t bytes) {
  Names widths;
  for (std::size_t width = 3; width <= 8; ++width) {
    if (bytes % (width * sizeof(float)) == 0) widths.push_back(to_text(width));
  }
  return join(widths, " or ");
}

}  // namespace

void check_rows(std::span<const std::byte> bytes, const Names& columns) {
  const std::string stated = to_text(columns.size()) + " (" + join(columns, ",") + ")";
  const bool divides = bytes.size() % (columns.size() * sizeof(float)) == 0;
  const std::size_t shown = divides && columns.size() > 8 ? 0 : detect_width(as_floats(bytes));
  if (implausible(as_floats(bytes), shown == 0 ? columns.size() : shown)) {
    throw InvalidArgument(
        "its values are not float32 coordinates; save points of another type as .npy");
  }
  if (shown != 0 && shown != columns.size()) {
    throw InvalidArgument("its values fit " + to_text(shown) + " columns, not " + stated + "; " +
                          name_them);
  }
  if (divides) return;
  const std::string widths = shown == 0 ? dividing_widths(bytes.size()) : "";
  throw InvalidArgument("its " + to_text(bytes.size()) + " bytes are not whole points of " +
                        stated + " float32 columns: it is cut short" +
                        (widths.empty() ? "" : ", or has " + widths + " columns; " + name_them));
}

Cloud read_bin(const CloudFile& file) {
  for (const std::string_view start : {"\x93NUMPY", "# .PCD", "VERSION ", "ply\n", "ply\r\n"}) {
    if (file.bytes.text().starts_with(start)) {
      throw InvalidArgument("it starts with a header, " + quote(start) +
                            ", and a .bin has none; give it the suffix of its format");
    }
  }
  const Names& given = file.given;
  const auto bytes = file.bytes.data;
  std::size_t width = given.empty() ? unnamed_widths(file.spec).front() : given.size();
  if (width == 0) {
    width = detect_width(as_floats(bytes));
    if (width == 0) width = 4;
  } else if (given.empty()) {
    const auto names = unnamed_columns(file.spec, width);
    check_rows(bytes, {names.begin(), names.end()});
  } else {
    try {
      check_rows(bytes, given);
    } catch (const InvalidArgument& doubt) {
      if (bytes.size() % (width * sizeof(float)) != 0) throw;
      const std::string_view finding = doubt.what();
      file.warn("read with the columns given, though " +
                std::string(finding.substr(0, finding.find(';'))));
    }
  }
  Cloud cloud = Cloud::packed(bytes, ScalarType::float32, Names(width));
  cloud.owner = file.bytes.owner;
  return cloud;
}

}  // namespace pillarize::io
