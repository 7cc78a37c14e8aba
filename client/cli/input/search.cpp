#include "search.hpp"

#include <algorithm>
#include <set>
#include <system_error>

#include "frames.hpp"

namespace pillarize::cli {
namespace {

namespace fs = std::filesystem;

/// Links are followed, as data sets are often put together from them, but never in a circle.
void walk(const fs::path& folder, Paths& parents, Paths& found) {
  const fs::path real = fs::canonical(folder);
  if (std::ranges::count(parents, real) > 0) return;
  parents.push_back(real);
  for (const fs::directory_entry& entry : fs::directory_iterator(folder)) {
    const std::string name = entry.path().filename();
    if (name.starts_with('.') || name == "lost+found") continue;
    if (std::error_code error; entry.is_directory(error)) {
      walk(entry.path(), parents, found);
    } else if (is_input(entry.path())) {
      found.push_back(entry.path());
    }
  }
  parents.pop_back();
}

Paths inputs_in(const fs::path& folder) {
  Paths parents;
  Paths found;
  try {
    walk(folder, parents, found);
  } catch (const fs::filesystem_error& error) {
    throw Error("cannot list " + (error.path1().empty() ? folder : error.path1()).string() + ": " +
                error.code().message());
  }
  if (found.empty()) {
    throw Error(folder.string() + ": it holds no .bin, .npy, .pcd, .ply or .frame.yaml file");
  }
  std::ranges::sort(found);
  return found;
}

/// The real paths of the clouds that the frame files among `inputs` list.
std::set<fs::path> listed_clouds(const Paths& inputs) {
  std::set<fs::path> listed;
  std::error_code error;
  for (const fs::path& path : inputs) {
    if (!is_frame_file(path)) continue;
    try {
      for (const io::CloudEntry& entry : io::parse_frame_file(io::read_file(path).text())) {
        listed.insert(fs::canonical(path.parent_path() / entry.file, error));
      }
    } catch (const InvalidArgument&) {
      continue;  // It is reported when its turn comes.
    }
  }
  listed.erase(fs::path());
  return listed;
}

}  // namespace

Paths find_inputs(const Paths& named) {
  Paths inputs;
  for (const fs::path& path : named) {
    if (is_folder(path)) {
      std::ranges::move(inputs_in(path), std::back_inserter(inputs));
    } else {
      inputs.push_back(path);
    }
  }
  if (std::set<fs::path> listed = listed_clouds(inputs); !listed.empty()) {
    std::error_code error;
    for (const fs::path& path : named) listed.erase(fs::canonical(path, error));
    std::erase_if(inputs, [&](auto& path) { return listed.contains(fs::canonical(path, error)); });
  }
  return inputs;
}

bool is_folder(const fs::path& path) {
  std::error_code error;
  return fs::is_directory(path, error);
}

}  // namespace pillarize::cli
