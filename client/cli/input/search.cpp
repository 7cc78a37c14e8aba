#include "search.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <cctype>
#include <fstream>
#include <map>
#include <set>
#include <system_error>

#include "frames.hpp"
#include "report/console.hpp"

namespace pillarize::cli {
namespace {

namespace fs = std::filesystem;

/// `parents` are the real paths of the folders above, so that no link leads in a circle.
void walk(const fs::path& folder, Paths parents, Paths& found, bool& complete) try {
  const fs::path real = fs::canonical(folder);
  if (std::ranges::count(parents, real) > 0) return;
  parents.push_back(real);
  for (const fs::directory_entry& entry : fs::directory_iterator(folder)) {
    const std::string name = entry.path().filename();
    if (name.starts_with('.') || name == "lost+found") continue;
    if (std::error_code error; entry.is_directory(error)) {
      walk(entry.path(), parents, found, complete);
    } else {
      found.push_back(entry.path());
    }
  }
} catch (const fs::filesystem_error& error) {
  print_error("cannot list " + folder.string() + ": " + error.code().message());
  complete = false;
}

/// Data sets keep labels, poses and calibrations under these suffixes too.
bool may_be_notes(const fs::path& path) {
  return io::has_suffix(path, ".txt") || io::has_suffix(path, ".csv");
}

bool has_axes_in_header(const fs::path& path) try {
  if (std::error_code error; !fs::is_regular_file(path, error)) return false;
  std::string start(4096, '\0');
  start.resize(std::ifstream(path).rdbuf()->sgetn(start.data(), std::ssize(start)));
  return io::names_axes(start);
} catch (const std::exception&) {
  return false;
}

Paths inputs_in(const fs::path& folder, bool& complete) {
  Paths found = files_under(folder, complete);
  const bool other_clouds =
      std::ranges::any_of(found, [](auto& path) { return is_input(path) && !may_be_notes(path); });
  std::map<std::string, std::int64_t> others;
  std::erase_if(found, [&](const fs::path& path) {
    if (is_input(path) && (!may_be_notes(path) || !other_clouds || has_axes_in_header(path))) {
      return false;
    }
    if (!io::has_suffix(path, ".npz") && !io::has_suffix(path, ".npz.stale")) {
      ++others[io::to_lower(path.extension())];
    }
    return true;
  });
  std::int64_t total = 0;
  std::vector<std::string> kinds;
  std::string elsewhere;
  for (const auto& [suffix, count] : others) {
    total += count;
    kinds.push_back(grouped(count) + " " + (suffix.empty() ? "with no suffix" : suffix));
    if (io::is_read_in_python("a" + suffix))
      elsewhere = "; pillarize.read_scan() in Python reads " + suffix;
  }
  if (total > 0) {
    print_note(fmt::format("{}: passed over {}: {}{}", folder.string(),
                           counted(total, "other file"), fmt::join(kinds, ", "), elsewhere));
  }
  if (found.empty()) throw Error(folder.string() + ": it holds no point cloud or frame file");
  return found;
}

fs::path real_path(const fs::path& path) {
  std::error_code error;
  return fs::weakly_canonical(fs::absolute(path), error);
}

/// The clouds that are parts of a frame, by their real paths.
class FrameParts {
 public:
  void add(const fs::path& frame_file) {
    io::Bytes text;
    try {
      text = io::read_file(frame_file);
      for (const io::CloudEntry& entry : io::parse_frame_file(text.text())) {
        const fs::path cloud = real_path(frame_file.parent_path() / entry.file);
        listed_.insert(cloud);
        if (std::error_code error; fs::exists(cloud, error)) continue;
        doubtful_folders_.insert(cloud.parent_path());
        damaged_ += ' ' + cloud.filename().string();
      }
    } catch (const InvalidArgument&) {
      damaged_ += ' ' + std::string(text.text());  // It is reported when its turn comes.
    }
  }

  [[nodiscard]] bool empty() const { return listed_.empty() && damaged_.empty(); }
  [[nodiscard]] bool lists(const fs::path& real) const { return listed_.contains(real); }

  /// Whether a frame file that cannot be read has its name.
  [[nodiscard]] bool mentions(const std::string& name) const {
    for (auto at = damaged_.find(name); at != std::string::npos; at = damaged_.find(name, at + 1)) {
      if (at > 0 && std::isalnum(static_cast<unsigned char>(damaged_[at - 1])) == 0) return true;
    }
    return false;
  }

  /// Whether a listed cloud is missing from its folder, so that this one's name may be misspelt.
  [[nodiscard]] bool may_list(const fs::path& real) const {
    return doubtful_folders_.contains(real.parent_path());
  }

 private:
  std::set<fs::path> listed_;
  std::set<fs::path> doubtful_folders_;
  std::string damaged_;
};

void drop_frame_parts(Paths& inputs, const Paths& named) {
  FrameParts parts;
  for (const fs::path& path : inputs) {
    if (is_frame_file(path)) parts.add(path);
  }
  if (parts.empty()) return;
  std::set<fs::path> wanted;
  for (const fs::path& path : named) wanted.insert(real_path(path));
  std::int64_t doubtful = 0;
  std::erase_if(inputs, [&](const fs::path& path) {
    const fs::path real = real_path(path);
    if (is_frame_file(path) || wanted.contains(real)) return false;
    if (parts.lists(real) || parts.mentions(path.filename())) return true;
    doubtful += parts.may_list(real) ? 1 : 0;
    return parts.may_list(real);
  });
  if (doubtful == 0) return;
  print_note("passed over " + counted(doubtful, "cloud") +
             " that a frame file with a missing cloud may have meant");
}

}  // namespace

Paths files_under(const fs::path& folder, bool& complete) {
  Paths found;
  walk(folder, {}, found, complete);
  std::ranges::sort(found);
  return found;
}

Search find_inputs(const Paths& named) {
  Search search;
  for (const fs::path& path : named) {
    if (is_folder(path)) {
      std::ranges::move(inputs_in(path, search.complete), std::back_inserter(search.inputs));
    } else {
      search.inputs.push_back(path);
    }
  }
  drop_frame_parts(search.inputs, named);
  return search;
}

bool is_folder(const fs::path& path) {
  std::error_code error;
  return fs::is_directory(path, error);
}

}  // namespace pillarize::cli
