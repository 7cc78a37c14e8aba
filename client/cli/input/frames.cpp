#include "frames.hpp"

#include <algorithm>
#include <array>
#include <functional>
#include <map>

#include "pillarize/io/npy.hpp"
#include "pillarize/sweeps.hpp"
#include "pillarize/text.hpp"
#include "pillarize/voxelizer.hpp"
#include "report/console.hpp"
#include "sensor/sensor_file.hpp"

namespace pillarize::cli {
namespace {

namespace fs = std::filesystem;

constexpr std::array<std::string_view, 4> cloud_suffixes{".bin", ".npy", ".pcd", ".ply"};

bool is_cloud(const fs::path& path) {
  return std::ranges::any_of(cloud_suffixes, [&](auto each) { return io::has_suffix(path, each); });
}

Input::File read_cloud_file(const fs::path& path, const Allocator& allocator) {
  if (std::error_code error; !is_cloud(path) && fs::is_regular_file(path, error)) {
    throw InvalidArgument(path.string() +
                          ": it is not a point cloud by its suffix; those read are " +
                          join(cloud_suffixes) + ", and .frame.yaml for a list of them");
  }
  return {path, io::read_file(path, allocator)};
}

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

std::size_t shown_width(const Input::File& bin) {
  const auto bytes = bin.bytes.data;
  return io::detect_width(
      {reinterpret_cast<const float*>(bytes.data()), bytes.size() / sizeof(float)});
}

/// Given columns settle a doubt about the width, but not in silence.
void note_other_width(const Input::File& file, std::size_t given) {
  const std::size_t shown =
      given > 0 && given <= io::widest_detected && io::has_suffix(file.path, ".bin")
          ? shown_width(file)
          : 0;
  if (shown == 0 || shown == given) return;
  print_note(file.path.string() + ": read as the " + to_text(given) +
             " columns given, though its values also fit " + to_text(shown));
}

/// With no spec to name the columns, those after x, y and z go by number.
std::vector<std::string> numbered_columns(const Input::File& file) {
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

Cloud parse_file(const Input& input, std::size_t number, io::Columns columns,
                 const Reading& reading) {
  const Input::File& file = input.files[number];
  return io::naming(file.path, [&] {
    const bool pcd = io::has_suffix(file.path, ".pcd");
    if (pcd || io::has_suffix(file.path, ".ply")) {
      Cloud cloud =
          to_cloud((pcd ? check_pcd : check_ply)(file.bytes.text()), file.bytes, input.allocator);
      match_names(cloud.fields, reading.fields);
      return cloud;
    }
    if (columns.assumed.empty()) columns.assumed = numbered_columns(file);
    Cloud cloud = io::parse_cloud(file.bytes, file.path, columns);
    note_other_width(file, columns.given.size());
    return cloud;
  });
}

/// The frame of the newest sweep, whatever order they were listed in.
Frame gather_sweeps(const std::vector<Cloud>& clouds, const std::vector<io::CloudEntry>& entries) {
  std::map<std::int64_t, std::size_t, std::greater<>> by_stamp;
  for (std::size_t i = 0; i < entries.size(); ++i) {
    if (!by_stamp.emplace(entries[i].stamp_ns, i).second) {
      throw InvalidArgument("two sweeps have stamp_ns " + std::to_string(entries[i].stamp_ns));
    }
  }
  const auto [now, newest] = *by_stamp.begin();
  Frame frame(clouds[newest]);
  by_stamp.erase(now);
  // In pairs, since each push returns every sweep so far.
  for (const auto& [stamp, i] : by_stamp) {
    Sweeps pair(2);
    pair.push(clouds[i], *entries[i].pose, stamp);
    frame.clouds.push_back(pair.push(clouds[newest], *entries[newest].pose, now).clouds.back());
  }
  return frame;
}

Frame to_listed_frame(const Input& input, const Reading& reading) {
  std::vector<Cloud> clouds;
  for (const io::CloudEntry& entry : input.entries) {
    io::Columns columns = reading.columns;
    if (!entry.columns.empty()) columns.given = entry.columns;
    Cloud& cloud = clouds.emplace_back(parse_file(input, clouds.size() + 1, columns, reading));
    cloud.transform = entry.transform;
    cloud.time_lag = entry.time_lag;
  }
  return input.entries.front().pose ? gather_sweeps(clouds, input.entries)
                                    : Frame(std::move(clouds));
}

}  // namespace

bool is_frame_file(const fs::path& path) {
  return io::has_suffix(path, ".frame.yaml") || io::has_suffix(path, ".frame.yml") ||
         io::has_suffix(path, ".frame.json");
}

bool is_input(const fs::path& path) { return is_cloud(path) || is_frame_file(path); }

Input read_input(const fs::path& path, const Allocator& allocator) {
  if (!is_frame_file(path))
    return {.files = {read_cloud_file(path, allocator)}, .allocator = allocator};
  Input input{.files = {{path, io::read_file(path)}}, .allocator = allocator};
  io::naming(path, [&] {
    input.entries = io::parse_frame_file(input.files[0].bytes.text());
    for (const io::CloudEntry& entry : input.entries) {
      input.files.push_back(read_cloud_file(path.parent_path() / entry.file, allocator));
    }
  });
  return input;
}

Frame to_frame(const Input& input, const Reading& reading) {
  const Input::File& named = input.files.front();
  Frame frame = input.entries.empty()
                    ? Frame(parse_file(input, 0, reading.columns, reading))
                    : io::naming(named.path, [&] { return to_listed_frame(input, reading); });
  for (Cloud& cloud : frame.clouds) {
    if (reading.transform) cloud.transform = chain(cloud.transform, *reading.transform);
  }
  return frame;
}

Frame to_frame(const Input& input, const Settings& settings) {
  Frame frame = to_frame(input, settings.reading);
  io::naming(input.files.front().path, [&] { return capacity(settings.spec, {&frame, 1}); });
  return frame;
}

Frame read_frame(const fs::path& path, const Settings& settings) {
  return to_frame(read_input(path), settings);
}

}  // namespace pillarize::cli
