#include "outputs.hpp"

#include <algorithm>
#include <map>
#include <set>

#include "input/frames.hpp"
#include "input/search.hpp"

namespace pillarize::cli {
namespace {

namespace fs = std::filesystem;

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

std::vector<Conversion> plan_outputs(const Paths& named, Paths inputs, const fs::path& folder) {
  const fs::path root = common_folder(named);
  std::vector<Conversion> conversions;
  std::set<std::string> long_names;
  // Counted in lower case, for file systems that do not tell cases apart.
  std::map<std::string, int> claims;
  for (fs::path& input : inputs) {
    fs::path relative = located(input).lexically_relative(root);
    if (!long_names.insert(relative.string() + ".npz").second) continue;
    ++claims[io::to_lower(short_name(relative))];
    conversions.push_back({std::move(input), std::move(relative)});
  }
  for (Conversion& conversion : conversions) {
    const fs::path name = short_name(conversion.output);
    const bool taken = claims[io::to_lower(name)] > 1 || long_names.contains(name);
    conversion.output = folder / (taken ? fs::path(conversion.output.string() + ".npz") : name);
  }
  return conversions;
}

}  // namespace pillarize::cli
