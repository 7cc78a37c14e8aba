#include "frames.hpp"

#include <functional>
#include <map>

#include "pillarize/sweeps.hpp"
#include "pillarize/voxelizer.hpp"
#include "report/console.hpp"

namespace pillarize::cli {
namespace {

namespace fs = std::filesystem;

File read_cloud_file(const fs::path& path, const Allocator& allocator) {
  if (std::error_code error; fs::is_regular_file(path, error)) io::check_cloud_suffix(path);
  return {path, io::read_file(path, allocator)};
}

/// The frame of the newest sweep, whatever order they were listed in.
Frame gather_sweeps(const std::vector<Cloud>& clouds, const std::vector<io::CloudEntry>& entries) {
  std::map<std::int64_t, std::size_t, std::greater<>> by_stamp;
  for (std::size_t i = 0; i < entries.size(); ++i) {
    if (!by_stamp.emplace(entries[i].stamp_ns, i).second) {
      throw InvalidArgument("two sweeps have stamp_ns " + std::to_string(entries[i].stamp_ns));
    }
  }
  std::vector<Sweep> sweeps;
  sweeps.reserve(by_stamp.size());
  for (const auto& [stamp, i] : by_stamp) sweeps.push_back({clouds[i], *entries[i].pose, stamp});
  return merge_sweeps(sweeps);
}

Frame to_clouds(const Input& input, const Reading& reading) {
  const auto parse = [&](const File& file, const io::Columns& columns) {
    return io::parse_cloud(file.bytes, file.path, columns, print_note, input.allocator);
  };
  if (input.entries.empty()) return parse(input.files.front(), reading.columns);
  return io::naming(input.files.front().path, [&] {
    std::vector<Cloud> clouds;
    for (const io::CloudEntry& entry : input.entries) {
      io::Columns columns = reading.columns;
      if (!entry.columns.empty()) columns.given = entry.columns;
      Cloud& cloud = clouds.emplace_back(parse(input.files[clouds.size() + 1], columns));
      cloud.transform = entry.transform;
      cloud.time_lag = entry.time_lag;
    }
    return input.entries.front().pose ? gather_sweeps(clouds, input.entries) : Frame(clouds);
  });
}

}  // namespace

bool is_frame_file(const fs::path& path) {
  return io::has_suffix(path, ".frame.yaml") || io::has_suffix(path, ".frame.yml") ||
         io::has_suffix(path, ".frame.json");
}

bool is_input(const fs::path& path) { return io::is_cloud_file(path) || is_frame_file(path); }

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
  Frame frame = to_clouds(input, reading);
  if (const auto& last = reading.transform) {
    for (Cloud& cloud : frame.clouds) {
      cloud.transform = cloud.transform ? compose(*last, *cloud.transform) : *last;
    }
  }
  return frame;
}

Frame to_frame(const Input& input, const Settings& settings) {
  Frame frame = to_frame(input, settings.reading);
  io::naming(input.files.front().path,
             [&] { return capacity(settings.spec, {&frame, 1}, settings.outputs); });
  return frame;
}

}  // namespace pillarize::cli
