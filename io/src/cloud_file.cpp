#include "pillarize/io/cloud_file.hpp"

#include <algorithm>
#include <cmath>

#include "pillarize/io/npy.hpp"
#include "pillarize/limits.hpp"
#include "pillarize/text.hpp"

namespace pillarize::io {
namespace {

using Names = std::vector<std::string>;

const std::string name_them = "name its columns with --columns (columns= in Python)";

std::string counted(const Names& names) {
  return std::to_string(names.size()) + " (" + join(names, ",") + ")";
}

Names column_names(const std::filesystem::path& path, const Columns& columns) {
  if (!columns.given.empty()) return columns.given;
  if (has_suffix(path, ".pcd.bin")) return {"x", "y", "z", "intensity", "ring"};
  if (std::ranges::count(columns.assumed, "time_lag") > 0) {
    throw InvalidArgument(
        "its columns have no names, and none is taken for the spec's time_lag, since scans hold "
        "intensity or a ring number in its place; " +
        name_them + ", as in x,y,z,intensity");
  }
  if (columns.assumed.empty()) throw InvalidArgument("its columns have no names; " + name_them);
  return columns.assumed;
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
  for (std::size_t width = 3; width <= widest_detected; ++width) {
    if (bytes % (width * sizeof(float)) == 0) widths.push_back(std::to_string(width));
  }
  return join(widths, " or ");
}

void check_width(std::span<const std::byte> bytes, const Names& names, bool given) {
  const std::span values(reinterpret_cast<const float*>(bytes.data()),
                         bytes.size() / sizeof(float));
  const bool divides = bytes.size() % (names.size() * sizeof(float)) == 0;
  const std::size_t shown = divides && names.size() > widest_detected
                                ? 0
                                : detect_width(values, given && divides ? names.size() : 0);
  if (implausible(values, shown == 0 ? names.size() : shown)) {
    throw InvalidArgument(
        "its values are not float32 coordinates; save points of another type as .npy");
  }
  if (shown != 0 && shown != names.size()) {
    throw InvalidArgument(
        "its values fit " + std::to_string(shown) + " columns, not " + counted(names) + "; " +
        (given && divides ? "if those are right, save it as .npy, which states its width"
                          : name_them));
  }
  if (divides) return;
  const std::string widths = shown == 0 ? dividing_widths(bytes.size()) : "";
  throw InvalidArgument("its " + std::to_string(bytes.size()) + " bytes are not whole points of " +
                        counted(names) + " float32 columns: it is cut short" +
                        (widths.empty() ? "" : ", or has " + widths + " columns; " + name_them));
}

Cloud parse_bin(const Bytes& file, const Names& names, bool given) {
  for (const std::string_view start : {"\x93NUMPY", "# .PCD", "VERSION ", "ply\n", "ply\r\n"}) {
    if (file.text().starts_with(start)) {
      throw InvalidArgument("it starts with a header, " + quote(start) +
                            ", and a .bin has none; give it the suffix of its format");
    }
  }
  check_width(file.data, names, given);
  Cloud cloud = Cloud::packed(file.data, ScalarType::float32, names);
  cloud.owner = file.owner;
  return cloud;
}

Cloud parse_array(const Bytes& file, const Names& names) {
  const Tensor array = parse_npy(file);
  if (array.shape.size() != 2 && array.shape.size() != 3) {
    throw InvalidArgument("its array has " + std::to_string(array.shape.size()) +
                          " dimensions; points are [N, C] or [H, W, C]");
  }
  if (array.shape.back() != std::ssize(names)) {
    const bool transposed =
        array.shape.front() == std::ssize(names) && array.shape.back() > limits::fields;
    throw InvalidArgument("its array has " + std::to_string(array.shape.back()) + " columns, not " +
                          counted(names) + "; " + (transposed ? "is it transposed?" : name_them));
  }
  Cloud cloud = Cloud::packed(array.bytes(), array.type, names);
  if (array.shape.size() == 3 && cloud.size() > 0) {
    cloud.height = array.shape[0];
    cloud.width = array.shape[1];
  }
  cloud.owner = array.owner;
  return cloud;
}

}  // namespace

Cloud parse_cloud(const Bytes& file, const std::filesystem::path& path, const Columns& columns) {
  const bool array = has_suffix(path, ".npy");
  if (!array && !has_suffix(path, ".bin")) throw InvalidArgument("it is not a .bin or .npy file");
  if (file.data.empty()) throw InvalidArgument("the file is empty");
  const Names names = column_names(path, columns);
  return array ? parse_array(file, names) : parse_bin(file, names, !columns.given.empty());
}

Cloud read_cloud(const std::filesystem::path& path, const Columns& columns) {
  const Bytes file = read_file(path);
  return naming(path, [&] { return parse_cloud(file, path, columns); });
}

}  // namespace pillarize::io
