#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>
#include <map>

#include "differences.hpp"
#include "options.hpp"
#include "pillarize/inspect.hpp"
#include "pillarize/io/npy.hpp"
#include "pillarize/io/npz.hpp"
#include "pillarize/text.hpp"
#include "report/console.hpp"
#include "report/json.hpp"

namespace pillarize::cli {
namespace {

namespace fs = std::filesystem;
using Names = std::vector<std::string>;

/// What spconv, mmcv, mmdet3d, OpenPCDet, CenterPoint and NVIDIA call each tensor.
const std::map<std::string, Names> usual_names{
    {"voxels", {"voxels", "voxel_features", "features", "pillars"}},
    {"features", {"features", "pillar_features", "voxel_features"}},
    {"coords", {"coords", "coors", "voxel_coords", "coordinates", "indices", "voxel_idxs"}},
    {"num_points", {"num_points", "voxel_num_points", "num_points_per_voxel"}},
    {"num_pillars", {"num_pillars", "num_voxels", "voxel_num"}},
};

/// The reference's tensors: in an archive, in a folder, or in files of their own.
class Reference {
 public:
  explicit Reference(const CompareOptions& options) : options_(options) {
    const fs::path& path = options.reference;
    if (fs::is_directory(path)) {
      for (const fs::directory_entry& entry : fs::directory_iterator(path)) {
        const fs::path& file = entry.path();
        if (io::has_suffix(file, ".npy")) files_[file.stem()] = file;
      }
    } else if (!path.empty()) {
      const io::Bytes file = io::read_file(path);
      arrays_ = io::naming(path, [&] { return io::parse_npz(file); });
    }
  }

  /// An absent tensor if there is none by a usual name.
  [[nodiscard]] Tensor find(const std::string& role) const {
    const auto given = options_.tensors.find(role);
    const bool named = given != options_.tensors.end();
    if (named && io::has_suffix(given->second, ".npy")) return io::read_npy(given->second);
    for (const std::string& name : named ? Names{given->second} : usual_names.at(role)) {
      if (arrays_.contains(name)) return arrays_.at(name);
      if (files_.contains(name)) return io::read_npy(files_.at(name));
    }
    if (named) missing(given->second, role);
    return {};
  }

  [[noreturn]] void missing(const std::string& name, std::string role) const {
    Names present;
    for (const auto& [each, array] : arrays_) present.push_back(each);
    for (const auto& [each, file] : files_) present.push_back(each);
    std::ranges::replace(role, '_', '-');
    throw InvalidArgument(fmt::format("the reference has no '{}'{}; name it with --{}", name,
                                      present.empty() ? "" : " among " + join(present), role));
  }

 private:
  const CompareOptions& options_;
  io::Arrays arrays_;
  std::map<std::string, fs::path> files_;
};

/// OpenPCDet and Autoware keep whole numbers in floats.
std::vector<std::int64_t> whole_numbers(const Tensor& tensor, std::size_t count) {
  std::vector<double> values(tensor.present() ? count : 0);
  load_numbers(tensor.bytes().data(), size_of(tensor.type), tensor.type, values);
  for (const double value : values) {
    if (value == std::trunc(value) && std::abs(value) <= 0x1p53) continue;
    throw InvalidArgument(
        fmt::format("the reference has {} where a cell or a count belongs", value));
  }
  return {values.begin(), values.end()};
}

void check_shapes(const Result& tensors, bool packed) {
  const auto& coords = tensors.coords.shape;
  if (coords.size() != 2 || (coords[1] != 3 && coords[1] != 4)) {
    throw InvalidArgument(
        fmt::format("coords have the shape [{}], not [P, 3] or [P, 4]", fmt::join(coords, ", ")));
  }
  const auto& voxels = tensors.voxels.shape;
  if (tensors.voxels.present() && (voxels.size() < 2 || (!packed && voxels[0] != coords[0]))) {
    throw InvalidArgument(fmt::format("values have the shape [{}], and coords have {} rows",
                                      fmt::join(voxels, ", "), coords[0]));
  }
  if (tensors.num_points.present() &&
      static_cast<std::int64_t>(tensors.num_points.size()) != coords[0]) {
    throw InvalidArgument(fmt::format("there are {} point counts, and coords have {} rows",
                                      tensors.num_points.size(), coords[0]));
  }
}

/// `tensors.voxels` are the values to compare. With `per_point`, two dimensions mean packed points.
Pillars to_pillars(const Result& tensors, bool xyz, bool per_point) {
  const bool packed = per_point && tensors.voxels.shape.size() == 2 && tensors.num_points.present();
  check_shapes(tensors, packed);
  std::int64_t rows = tensors.coords.shape[0];
  const std::int64_t width = tensors.coords.shape[1];
  // Past its pillar count, a fixed buffer may hold rows of earlier frames.
  if (tensors.num_pillars.present() && tensors.num_pillars.size() == 1) {
    rows = std::clamp<std::int64_t>(whole_numbers(tensors.num_pillars, 1).front(), 0, rows);
  }
  const auto coords = whole_numbers(tensors.coords, rows * width);
  const auto sizes = whole_numbers(tensors.num_points, rows);
  Pillars pillars{.values = tensors.voxels, .packed = packed, .stats = tensors.stats};
  std::int64_t points = 0;
  for (std::int64_t number = 0; number < rows; ++number) {
    Pillars::Row row{.number = number, .cell = {}, .first_point = points};
    std::copy_n(&coords[number * width], width, row.cell.end() - width);
    if (xyz) std::swap(row.cell[1], row.cell[3]);
    if (!sizes.empty()) row.points = sizes[number];
    points += packed ? sizes[number] : 0;
    if (packed && (sizes[number] < 0 || points > tensors.voxels.shape[0])) {
      throw InvalidArgument(fmt::format("the point counts do not fit values of the shape [{}]",
                                        fmt::join(tensors.voxels.shape, ", ")));
    }
    if (row.points != 0 && row.cell[3] >= 0) pillars.rows.push_back(row);
  }
  return pillars;
}

Json to_json(const Comparison& found, const Names& compared) {
  return {{"same", found.difference.empty()},
          {"difference", found.difference},
          {"hint", found.hint},
          {"tensors", compared},
          {"pillars_compared", found.pillars_compared},
          {"pillars_differing", found.pillars_differing},
          {"full_pillars_excused", found.full_pillars_excused},
          {"capped_cells_excused", found.capped_cells_excused},
          {"largest_difference", found.largest_difference}};
}

void print_comparison(const Comparison& found, const Names& compared) {
  const std::string largest =
      found.largest_difference > 0
          ? fmt::format("; largest difference in a value {:.2g}", found.largest_difference)
          : "";
  if (found.difference.empty()) {
    print_line(fmt::format("same: {} of {}{}", join(compared),
                           counted(found.pillars_compared, "pillar"), largest));
  } else {
    print_line("different: " + found.difference);
    if (found.pillars_differing > 0) {
      print_line(fmt::format("  {} of {} differ{}", grouped(found.pillars_differing),
                             counted(found.pillars_compared, "pillar"), largest));
    }
    print_line("  hint: " + found.hint);
  }
  if (found.full_pillars_excused > 0) {
    print_line("  not checked: the values of " +
               counted(found.full_pillars_excused, "full pillar") + " that kept other points");
  }
  if (found.capped_cells_excused > 0) {
    print_line("  not checked: " + counted(found.capped_cells_excused, "cell") +
               " that one side dropped at max_pillars");
  }
}

}  // namespace

Exit run_compare(const CompareOptions& options) {
  if (options.reference.empty() && options.tensors.empty()) {
    throw UsageError("give a reference: an .npz, a folder, or --coords and --voxels");
  }
  const io::StoredResult stored = io::read_result(options.ours);
  const ResolvedSpec spec = resolve(stored.spec);
  const Reference reference(options);
  Result theirs{.coords = reference.find("coords"),
                .num_points = reference.find("num_points"),
                .num_pillars = reference.find("num_pillars")};
  if (!theirs.coords.present()) reference.missing("coords", "coords");

  // An encoder's features follow from its points, so they alone are compared, unless told
  // otherwise.
  Result result = stored.result;
  const bool features = result.features.present() && !options.tensors.contains("voxels");
  const std::string role = features ? "features" : "voxels";
  if (features) result.voxels = result.features;
  if (result.voxels.present()) theirs.voxels = reference.find(role);
  // Files named one by one may leave out the values on purpose.
  if (result.voxels.present() && !theirs.voxels.present() && !options.reference.empty()) {
    reference.missing(role, role);
  }
  if (!features && options.tensors.contains("features")) {
    throw UsageError("--features needs a result of an encoder, and no --voxels");
  }
  Names compared{"coords"};
  if (theirs.num_points.present()) compared.emplace_back("num_points");
  if (theirs.voxels.present()) compared.push_back(role);

  const bool per_point = !features && spec.layout != Layout::mean;
  Pillars ours = to_pillars(result, false, per_point);
  ours.are_features = features;
  const Comparison found =
      compare(ours, to_pillars(theirs, options.coords_order == "xyz", per_point), spec,
              {options.tolerance, options.any_order});
  if (options.json) {
    print_line(to_line(to_json(found, compared)));
  } else {
    print_comparison(found, compared);
  }
  return found.difference.empty() ? Exit::done : Exit::failed;
}

}  // namespace pillarize::cli
