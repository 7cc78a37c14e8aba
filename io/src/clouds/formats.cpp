#include <algorithm>
#include <array>
#include <utility>

#include "pillarize/columns.hpp"
#include "pillarize/text.hpp"
#include "readers.hpp"

namespace pillarize::io {
namespace {

struct Format {
  std::string_view suffix;
  Cloud (*read)(const CloudFile&);
};

constexpr std::array<Format, 7> formats{{{".bin", read_bin},
                                         {".npy", read_array},
                                         {".pcd", read_pcd},
                                         {".ply", read_ply},
                                         {".csv", read_table},
                                         {".txt", read_table},
                                         {".xyz", read_table}}};

/// These need libraries that Python has.
constexpr std::array python_suffixes{".feather", ".arrow", ".parquet", ".las", ".laz"};

const Format* format_of(const std::filesystem::path& path) {
  return std::ranges::find_if(formats, [&](auto& each) { return has_suffix(path, each.suffix); });
}

void unpack_colours(std::vector<Field>& fields) {
  const auto packed = std::ranges::find_if(fields, is_packed_colour);
  if (packed == fields.end() || std::ranges::count(fields, "red", &Field::name) > 0) return;
  const auto colours = colour_fields(*packed);
  fields.insert(fields.erase(packed), colours.begin(), colours.end());
}

/// One list of columns may serve a run's .bin files and its PCDs, which then need no new names.
bool names_agree(const std::vector<Field>& fields, std::span<const std::string> given) {
  const auto in_both = std::ranges::count_if(given, [&](const std::string& name) {
    return std::ranges::any_of(fields,
                               [&](auto& own) { return to_lower(own.name) == to_lower(name); });
  });
  return std::cmp_greater_equal(in_both, std::min(fields.size(), given.size()));
}

}  // namespace

void rename_fields(std::vector<Field>& fields, std::span<const std::string> names,
                   const Warn& warn) {
  const auto own = [&] {
    return join(fields | std::views::transform([](auto& f) { return quote(f.name); }));
  };
  if (names.size() != fields.size()) {
    if (names_agree(fields, names)) return;
    throw InvalidArgument("it has " + to_text(fields.size()) + " columns" +
                          (is_unnamed(fields) ? "" : " (" + own() + ")") + ", not the " +
                          to_text(names.size()) + " given (" + join(names, ",") + ")");
  }
  bool moved = false;
  for (std::size_t i = 0; i < names.size(); ++i) {
    moved = moved ||
            (fields[i].name != names[i] && std::ranges::count(fields, names[i], &Field::name) > 0);
  }
  if (moved && warn)
    warn("its columns, " + own() + ", are renamed in order to " + join(names, ","));
  for (std::size_t i = 0; i < names.size(); ++i) fields[i].name = names[i];
}

void name_columns(std::vector<Field>& fields, const CloudFile& file, std::size_t rows) {
  if (!file.given.empty()) {
    if (is_unnamed(fields) && rows == file.given.size() && fields.size() > rows) {
      throw InvalidArgument("it has a row for each of the columns given, so it looks transposed");
    }
    rename_fields(fields, file.given, file.warn);
  } else if (is_unnamed(fields) && !file.spec.fields.empty()) {
    rename_fields(fields, unnamed_columns(file.spec, fields.size(), rows));
  }
}

bool is_cloud_file(const std::filesystem::path& path) { return format_of(path) != formats.end(); }

bool is_read_in_python(const std::filesystem::path& path) {
  return std::ranges::any_of(python_suffixes, [&](auto each) { return has_suffix(path, each); });
}

void check_cloud_suffix(const std::filesystem::path& path) {
  if (is_cloud_file(path)) return;
  if (is_read_in_python(path)) {
    throw InvalidArgument(path.string() +
                          ": this format is read in Python, by pillarize.read_scan(); " +
                          "numpy.save() of its points gives a file that is read here");
  }
  throw InvalidArgument(path.string() + ": it is not a point cloud by its suffix; those read are " +
                        join(formats | std::views::transform(&Format::suffix)));
}

Cloud parse_cloud(const Bytes& file, const std::filesystem::path& path, const Columns& columns,
                  const Warn& warn, const Allocator& allocator) {
  check_cloud_suffix(path);
  return naming(path, [&] {
    if (file.data.empty()) throw InvalidArgument("the file is empty");
    const Warn warn_by_name = [&](const std::string& doubt) {
      if (warn) warn(path.string() + ": " + doubt);
    };
    ResolvedSpec spec = columns.spec.value_or(ResolvedSpec{});
    if (!columns.assumed.empty()) spec = {.fields = columns.assumed, .fill = spec.fill};
    if (has_suffix(path, ".pcd.bin") && columns.given.empty() && is_nuscenes(file, columns)) {
      spec = {.fields = nuscenes_columns};
    }
    const CloudFile source{file, columns.given, spec, warn_by_name, allocator};
    Cloud cloud = format_of(path)->read(source);
    unpack_colours(cloud.fields);
    name_columns(cloud.fields, source, cloud.size());
    return cloud;
  });
}

Cloud read_cloud(const std::filesystem::path& path, const Columns& columns, const Warn& warn) {
  check_cloud_suffix(path);
  return parse_cloud(read_file(path), path, columns, warn);
}

}  // namespace pillarize::io
