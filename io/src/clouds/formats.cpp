#include <algorithm>
#include <array>

#include "pillarize/columns.hpp"
#include "pillarize/io/npy.hpp"
#include "pillarize/limits.hpp"
#include "pillarize/text.hpp"
#include "readers.hpp"

namespace pillarize::io {
namespace {

struct Format {
  std::string_view suffix;
  Cloud (*read)(const CloudFile&);
};

constexpr std::array<Format, 4> formats{
    {{".bin", read_bin}, {".npy", read_array}, {".pcd", read_pcd}, {".ply", read_ply}}};

const std::vector<std::string> nuscenes_columns{"x", "y", "z", "intensity", "ring"};

const Format* format_of(const std::filesystem::path& path) {
  return std::ranges::find_if(formats, [&](auto& each) { return has_suffix(path, each.suffix); });
}

void name_columns(std::vector<Field>& fields, const CloudFile& file) {
  if (!std::ranges::all_of(fields, &std::string::empty, &Field::name)) return;
  std::span<const std::string> names = file.given;
  if (names.empty() && !file.spec.fields.empty()) {
    names = unnamed_columns(file.spec, fields.size());
  }
  if (!names.empty() && names.size() != fields.size()) {
    throw InvalidArgument("it has " + to_text(fields.size()) + " columns, not the " +
                          to_text(names.size()) + " given (" + join(names, ",") + ")");
  }
  for (std::size_t i = 0; i < names.size(); ++i) fields[i].name = names[i];
}

}  // namespace

Cloud read_array(const CloudFile& file) {
  const Tensor array = parse_npy(file.bytes);
  const auto& shape = array.shape;
  if (shape.size() != 2 && shape.size() != 3) {
    throw InvalidArgument("its array has " + to_text(shape.size()) +
                          " dimensions; points are [N, C] or [H, W, C]");
  }
  if (shape.back() > limits::fields) {
    throw InvalidArgument("its array has " + to_text(shape.back()) + " columns; is it transposed?");
  }
  Cloud cloud = Cloud::packed(array.bytes(), array.type, std::vector<std::string>(shape.back()));
  cloud.owner = array.owner;
  return cloud;
}

bool is_cloud_file(const std::filesystem::path& path) { return format_of(path) != formats.end(); }

void check_cloud_suffix(const std::filesystem::path& path) {
  if (is_cloud_file(path)) return;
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
    if (has_suffix(path, ".pcd.bin")) spec = {.fields = nuscenes_columns};
    const CloudFile source{file, columns.given, spec, warn_by_name, allocator};
    Cloud cloud = format_of(path)->read(source);
    name_columns(cloud.fields, source);
    return cloud;
  });
}

Cloud read_cloud(const std::filesystem::path& path, const Columns& columns, const Warn& warn) {
  check_cloud_suffix(path);
  return parse_cloud(read_file(path), path, columns, warn);
}

}  // namespace pillarize::io
