#include "clouds.hpp"

#include <algorithm>
#include <array>

#include "pillarize/io/npy.hpp"
#include "pillarize/text.hpp"
#include "report/console.hpp"
#include "sensor/sensor_file.hpp"

namespace pillarize::cli {
namespace {

namespace fs = std::filesystem;

constexpr std::array<std::string_view, 4> cloud_suffixes{".bin", ".npy", ".pcd", ".ply"};

/// Gives a wanted field's name to the one that differs only in case, or by CloudCompare's prefix.
void match_names(std::vector<Field>& fields, const std::vector<std::string>& wanted) {
  const auto has = [&](const std::string& name) {
    return std::ranges::count(fields, name, &Field::name) > 0;
  };
  for (const std::string& name : wanted) {
    for (Field& field : fields) {
      if (has(name) || std::ranges::count(wanted, field.name) > 0) continue;
      const std::string lower = io::to_lower(field.name);
      if (lower == name || lower == "scalar_" + name) field.name = name;
    }
  }
}

std::size_t shown_width(const File& bin) {
  const auto bytes = bin.bytes.data;
  return io::detect_width(
      {reinterpret_cast<const float*>(bytes.data()), bytes.size() / sizeof(float)});
}

/// Given columns settle a doubt about the width, but not in silence.
void note_other_width(const File& file, std::size_t given) {
  const std::size_t shown =
      given > 0 && given <= io::widest_detected && io::has_suffix(file.path, ".bin")
          ? shown_width(file)
          : 0;
  if (shown == 0 || shown == given) return;
  print_note(file.path.string() + ": read as the " + to_text(given) +
             " columns given, though its values also fit " + to_text(shown));
}

/// With no spec to name the columns, those after x, y and z go by number.
std::vector<std::string> numbered_columns(const File& file) {
  constexpr std::int64_t usual = 4;
  constexpr std::int64_t most = 1024;
  std::int64_t width = 0;
  if (!io::has_suffix(file.path, ".npy")) {
    width = shown_width(file);
  } else if (!file.bytes.data.empty()) {
    width = std::min(io::parse_npy(file.bytes).shape.back(), most);
  }
  std::vector<std::string> names{"x", "y", "z"};
  while (std::ssize(names) < (width == 0 ? usual : width)) {
    names.push_back("column_" + std::to_string(names.size() + 1));
  }
  return names;
}

}  // namespace

bool is_cloud(const fs::path& path) {
  return std::ranges::any_of(cloud_suffixes, [&](auto each) { return io::has_suffix(path, each); });
}

File read_cloud_file(const fs::path& path, const Allocator& allocator) {
  if (std::error_code error; !is_cloud(path) && fs::is_regular_file(path, error)) {
    throw InvalidArgument(path.string() +
                          ": it is not a point cloud by its suffix; those read are " +
                          join(cloud_suffixes) + ", and .frame.yaml for a list of them");
  }
  return {path, io::read_file(path, allocator)};
}

Cloud parse_cloud_file(const File& file, io::Columns columns,
                       const std::vector<std::string>& wanted, const Allocator& allocator) {
  return io::naming(file.path, [&] {
    const bool pcd = io::has_suffix(file.path, ".pcd");
    if (pcd || io::has_suffix(file.path, ".ply")) {
      Cloud cloud =
          to_cloud((pcd ? check_pcd : check_ply)(file.bytes.text()), file.bytes, allocator);
      match_names(cloud.fields, wanted);
      return cloud;
    }
    if (columns.assumed.empty()) columns.assumed = numbered_columns(file);
    Cloud cloud = io::parse_cloud(file.bytes, file.path, columns);
    note_other_width(file, columns.given.size());
    return cloud;
  });
}

}  // namespace pillarize::cli
