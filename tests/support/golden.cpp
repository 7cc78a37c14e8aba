#include "support/golden.hpp"

#include <algorithm>
#include <bit>
#include <fstream>
#include <sstream>
#include <stdexcept>

#include "support/environment.hpp"

namespace pillarize::test {

std::string read_file(const std::filesystem::path& path) {
  const std::ifstream file(path, std::ios::binary);
  if (!file) throw std::runtime_error("cannot read " + path.string());
  std::ostringstream bytes;
  bytes << file.rdbuf();
  return bytes.str();
}

std::int32_t GoldenAxis::cell(float value) const {
  const bool inside = value >= edges.front() && value < edges.back();
  return inside ? std::ranges::upper_bound(edges, value) - edges.begin() - 1 : -1;
}

Spec GoldenAxis::as_axis(std::size_t axis) const {
  Spec spec{.range = {{-1, -1, -1, 1, 1, 1}},
            .voxel_size = {{2, 2, 2}},
            .fields = {{"x", "y", "z"}},
            .layout = Layout::dynamic};
  (*spec.range)[axis] = min;
  (*spec.range)[axis + 3] = max;
  (*spec.voxel_size)[axis] = size;
  return spec;
}

std::vector<GoldenAxis> golden_axes() {
  const std::string text = read_file(golden_folder() / "edges.txt");
  std::istringstream words(text.substr(text.find("\naxis")));
  std::vector<GoldenAxis> axes;
  for (std::string word; words >> word;) {
    GoldenAxis& axis = axes.emplace_back();
    std::size_t cells = 0;
    words >> axis.min >> axis.max >> axis.size >> std::dec >> cells >> std::hex;
    for (std::uint32_t bits = 0; axis.edges.size() <= cells && words >> bits;) {
      axis.edges.push_back(std::bit_cast<float>(bits));
    }
  }
  return axes;
}

std::vector<std::map<std::string, std::string>> golden_table(const std::string& name) {
  std::istringstream lines(read_file(golden_folder() / name));
  std::string header;
  std::getline(lines, header);
  std::vector<std::map<std::string, std::string>> rows;
  for (std::string line; std::getline(lines, line);) {
    std::istringstream names(header);
    std::istringstream values(line);
    auto& row = rows.emplace_back();
    for (std::string column; std::getline(names, column, '\t');) {
      std::getline(values, row[column], '\t');
    }
  }
  return rows;
}

}  // namespace pillarize::test
