#include "plan.hpp"

#include <algorithm>
#include <map>
#include <set>
#include <system_error>

#include "inputs.hpp"
#include "pillarize/io/text.hpp"

namespace pillarize::cli {
namespace {

namespace fs = std::filesystem;

bool is_folder(const fs::path& path) {
  std::error_code error;
  return fs::is_directory(path, error);
}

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

/// An absolute path with no "..". Those are resolved as the system does it, through links.
fs::path located(const fs::path& path) {
  fs::path result;
  for (const fs::path& part : fs::absolute(path)) {
    if (part == "..") {
      result = fs::weakly_canonical(result).parent_path();
    } else if (!part.empty() && part != ".") {
      result /= part;
    }
  }
  return result;
}

fs::path common_folder(const Paths& named) {
  fs::path common;
  for (const fs::path& path : named) {
    const fs::path folder = is_folder(path) ? located(path) : located(path).parent_path();
    if (common.empty()) common = folder;
    while (std::ranges::mismatch(common, folder).in1 != common.end()) common = common.parent_path();
  }
  return common;
}

fs::path short_name(fs::path relative) {
  if (is_frame_file(relative)) relative.replace_extension();
  return relative.replace_extension(".npz");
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
  return inputs;
}

std::vector<Job> plan_outputs(const Paths& named, const fs::path& folder) {
  const fs::path root = common_folder(named);
  std::vector<Job> jobs;
  std::set<std::string> long_names;
  // Counted in lower case, for file systems that do not tell cases apart.
  std::map<std::string, int> claims;
  for (fs::path& input : find_inputs(named)) {
    fs::path relative = located(input).lexically_relative(root);
    if (!long_names.insert(relative.string() + ".npz").second) continue;
    ++claims[io::to_lower(short_name(relative))];
    jobs.push_back({std::move(input), std::move(relative)});
  }
  for (Job& job : jobs) {
    const fs::path name = short_name(job.output);
    const bool taken = claims[io::to_lower(name)] > 1 || long_names.contains(name);
    job.output = folder / (taken ? fs::path(job.output.string() + ".npz") : name);
  }
  return jobs;
}

void make_folder_for(const fs::path& file) {
  std::error_code error;
  if (file.has_parent_path()) fs::create_directories(file.parent_path(), error);
  if (error) throw Error("cannot make " + file.parent_path().string() + ": " + error.message());
}

}  // namespace pillarize::cli
