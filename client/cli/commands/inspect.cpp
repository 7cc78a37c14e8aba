#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>
#include <sstream>

#include "input/frames.hpp"
#include "input/search.hpp"
#include "pillarize/inspect.hpp"
#include "pillarize/io/config.hpp"
#include "pillarize/io/npz.hpp"
#include "report/console.hpp"
#include "report/json.hpp"
#include "report/survey.hpp"

namespace pillarize::cli {
namespace {

namespace fs = std::filesystem;

/// One field over a whole cloud, as the file holds it.
struct FieldSummary {
  std::string name;
  ScalarType type;
  /// Of the finite values; NaN if there are none.
  double min = NAN;
  double max = NAN;
  std::int64_t non_finite = 0;
};

struct CloudSummary {
  std::int64_t points;
  double time_lag;
  std::vector<FieldSummary> fields;
};

/// How a spec fits a frame.
struct Fit {
  Stats stats;
  std::int64_t pillars = 0;
  /// Finite points off the grid along x, y and z. One point may count in several.
  std::array<std::int64_t, 3> outside{};
  /// Pillars with more points than max_points.
  std::int64_t overflowing = 0;
  /// The share of the pillars' slots that hold a point.
  double fill = 0;
  /// Points in an occupied cell, before the caps.
  std::int32_t median_points = 0;
  std::int32_t p99_points = 0;
  std::int32_t largest_cell = 0;
  std::vector<Advice> advice{};
};

CloudSummary summarize(const Cloud& cloud) {
  CloudSummary summary{static_cast<std::int64_t>(cloud.size()), cloud.time_lag, {}};
  for (std::size_t i = 0; const Field& field : cloud.fields) {
    const std::string unnamed = i < 3 ? std::string(1, "xyz"[i]) : fmt::format("column_{}", i + 1);
    summary.fields.push_back({field.name.empty() ? unnamed : field.name, field.type});
    ++i;
  }
  std::array<double, 4096> buffer{};
  for (std::size_t first = 0; first < cloud.size(); first += buffer.size()) {
    const std::span values(buffer.data(), std::min(buffer.size(), cloud.size() - first));
    for (std::size_t i = 0; i < cloud.fields.size(); ++i) {
      FieldSummary& found = summary.fields[i];
      load_numbers(&cloud.data[first * cloud.point_step + cloud.fields[i].offset], cloud.point_step,
                   found.type, values);
      for (const double value : values) {
        if (value >= found.min && value <= found.max) continue;
        if (std::isfinite(value)) {
          found.min = std::fmin(found.min, value);
          found.max = std::fmax(found.max, value);
        } else {
          ++found.non_finite;
        }
      }
    }
  }
  return summary;
}

Fit measure_fit(const Settings& settings, const Frame& frame) {
  const ResolvedSpec& spec = settings.spec;
  const Survey found = survey(spec, frame);
  Fit fit{.stats = found.stats,
          .pillars = found.pillars,
          .advice = advise(settings, frame, found.stats)};
  for_each_chunk(spec, frame, [&](const Points& chunk, std::size_t) {
    std::array<std::vector<std::int32_t>, 3> cells;
    for (std::size_t axis = 0; axis < 3; ++axis) {
      cells[axis] = cells_along(spec, axis, chunk.column(axis));
    }
    for (std::size_t i = 0; i < cells[0].size(); ++i) {
      const float* point = chunk[i];
      if (!std::isfinite(point[0]) || !std::isfinite(point[1]) || !std::isfinite(point[2]))
        continue;
      for (std::size_t axis = 0; axis < 3; ++axis) fit.outside[axis] += cells[axis][i] < 0 ? 1 : 0;
    }
  });
  if (found.cells.empty()) return fit;
  std::vector<std::int32_t> sizes;
  for (const Survey::Cell& cell : found.cells) {
    sizes.push_back(cell.points);
    fit.overflowing += cell.kept && spec.max_points > 0 && cell.points > spec.max_points ? 1 : 0;
  }
  std::ranges::sort(sizes);
  fit.median_points = sizes[sizes.size() / 2];
  fit.p99_points = sizes[sizes.size() * 99 / 100];
  fit.largest_cell = sizes.back();
  if (spec.max_points > 0)
    fit.fill = static_cast<double>(fit.stats.kept) / fit.pillars / spec.max_points;
  return fit;
}

Json to_json(const CloudSummary& cloud) {
  Json json{{"points", cloud.points}, {"time_lag", cloud.time_lag}, {"fields", Json::array()}};
  for (const FieldSummary& field : cloud.fields) {
    json["fields"].push_back({{"name", field.name},
                              {"type", name_of(field.type)},
                              {"min", field.min},
                              {"max", field.max},
                              {"non_finite", field.non_finite}});
  }
  return json;
}

Json to_json(const Fit& fit) {
  return {{"pillars", fit.pillars},
          {"stats", counts(fit.stats)},
          {"in_range", in_range(fit.stats)},
          {"outside", fit.outside},
          {"overflowing_pillars", fit.overflowing},
          {"fill", fit.fill},
          {"points_per_cell",
           {{"median", fit.median_points}, {"p99", fit.p99_points}, {"max", fit.largest_cell}}},
          {"hints", hints(fit.advice)}};
}

Json to_json(const fs::path& path, const io::StoredResult& stored) {
  Json json{{"input", path.string()}, {"spec", io::to_yaml(stored.spec)}};
  for (const auto& [name, member] : result_tensors) {
    const Tensor& tensor = stored.result.*member;
    if (!tensor.present()) continue;
    json["tensors"][std::string(name)] = {{"shape", tensor.shape}, {"type", name_of(tensor.type)}};
  }
  for (const Stats& stats : stored.result.stats) json["stats"].push_back(counts(stats));
  return json;
}

void print_cloud(const CloudSummary& cloud) {
  std::size_t width = 5;
  for (const FieldSummary& field : cloud.fields) width = std::max(width, field.name.size());
  constexpr auto row = "  {:<{}}  {:<7}  {:>17}  {:>17}  {:>10}";
  print_line(fmt::format(row, "field", width, "type", "min", "max", "not finite"));
  for (const FieldSummary& field : cloud.fields) {
    const int digits =
        field.type == ScalarType::float32 || field.type == ScalarType::float16 ? 6 : 11;
    print_line(fmt::format(row, field.name, width, name_of(field.type),
                           fmt::format("{:.{}g}", field.min, digits),
                           fmt::format("{:.{}g}", field.max, digits), grouped(field.non_finite)));
  }
}

void print_fit(const Fit& fit, const ResolvedSpec& spec) {
  const Stats& stats = fit.stats;
  print_line(fmt::format("  in range: {} ({}); off the grid in x: {}, in y: {}, in z: {}",
                         grouped(in_range(fit.stats)), percent(in_range(fit.stats), stats.points),
                         grouped(fit.outside[0]), grouped(fit.outside[1]),
                         grouped(fit.outside[2])));
  print_line(fmt::format("  kept: {} ({}); {}", grouped(stats.kept),
                         percent(stats.kept, stats.points), dropped_in_words(stats)));
  print_line(
      fmt::format("  occupied cells: {}; points in one: median {}, 99th percentile {}, most {}",
                  grouped(stats.pillars_found), grouped(fit.median_points), grouped(fit.p99_points),
                  grouped(fit.largest_cell)));
  if (spec.capped) {
    print_line(fmt::format("  max_pillars {}: {} used, {} dropped", grouped(spec.max_pillars),
                           percent(fit.pillars, spec.max_pillars),
                           counted(stats.pillars_found - fit.pillars, "pillar")));
    print_line(fmt::format("  max_points {}: {} over it ({}); fill {:.1f}% of slots",
                           grouped(spec.max_points), counted(fit.overflowing, "pillar"),
                           percent(fit.overflowing, fit.pillars), 100 * fit.fill));
  }
  print_hints(fit.advice);
}

void print_clouds(const fs::path& path, const std::vector<CloudSummary>& clouds) {
  std::int64_t points = 0;
  for (const CloudSummary& cloud : clouds) points += cloud.points;
  print_line(path.string() + ": " + counted(points, "point"));
  for (std::size_t i = 0; const CloudSummary& cloud : clouds) {
    if (clouds.size() > 1) {
      print_line(fmt::format("  cloud {}: {}, time lag {} s", i++, counted(cloud.points, "point"),
                             cloud.time_lag));
    }
    print_cloud(cloud);
  }
}

void inspect_stored(const fs::path& path, bool json) {
  const io::StoredResult stored = io::read_result(path);
  if (json) return print_line(to_line(to_json(path, stored)));
  const Result& result = stored.result;
  print_line(path.string() + ": " + counted(std::ssize(result.stats), "frame"));
  for (const auto& [name, member] : result_tensors) {
    const Tensor& tensor = result.*member;
    if (!tensor.present()) continue;
    print_line(
        fmt::format("  {} [{}] {}", name, fmt::join(tensor.shape, ", "), name_of(tensor.type)));
  }
  for (std::size_t i = 0; const Stats& stats : result.stats) {
    print_line(fmt::format("  frame {}: {}; {}", i,
                           kept_in_words(stats, result.num_pillars.values<std::int32_t>()[i]),
                           dropped_in_words(stats)));
    ++i;
  }
  print_line("  spec:");
  std::istringstream yaml(io::to_yaml(stored.spec));
  for (std::string line; std::getline(yaml, line);) print_line("    " + line);
}

/// The fields are shown even if the spec cannot be met on them, since they tell why.
std::optional<Fit> inspect_input(const fs::path& path, const Reading& reading,
                                 const std::optional<Settings>& settings, bool json) {
  const Frame frame = to_frame(read_input(path), reading);
  std::vector<CloudSummary> clouds;
  std::ranges::transform(frame.clouds, std::back_inserter(clouds), summarize);
  if (!json) print_clouds(path, clouds);
  std::optional<Fit> fit;
  if (settings) fit = io::naming(path, [&] { return measure_fit(*settings, frame); });
  if (json) {
    Json line{{"input", path.string()}};
    for (const CloudSummary& cloud : clouds) line["clouds"].push_back(to_json(cloud));
    if (fit) line["fit"] = to_json(*fit);
    print_line(to_line(line));
  } else if (fit) {
    print_fit(*fit, settings->spec);
  }
  return fit;
}

}  // namespace

Exit run_inspect(const InspectOptions& options) {
  const auto settings = has_spec(options.spec) ? std::optional(settle(options.spec)) : std::nullopt;
  const Reading reading = settings ? settings->reading : settle_reading(options.spec);
  const Search search = find_inputs(options.inputs);
  Exit status = search.complete ? Exit::done : Exit::failed;
  std::int64_t frames = 0;
  std::int64_t over_max_pillars = 0;
  std::int64_t over_max_points = 0;
  std::int64_t max_cells_found = 0;
  for (const fs::path& path : search.inputs) {
    try {
      if (io::has_suffix(path, ".npz")) {
        inspect_stored(path, options.json);
      } else if (const auto fit = inspect_input(path, reading, settings, options.json)) {
        ++frames;
        over_max_pillars += fit->stats.over_max_pillars > 0 ? 1 : 0;
        over_max_points += fit->stats.over_max_points > 0 ? 1 : 0;
        max_cells_found = std::max(max_cells_found, fit->stats.pillars_found);
      }
    } catch (const InvalidArgument& error) {
      print_error(error.what());
      if (options.json) print_line(to_line(failure(path, error.what())));
      status = Exit::failed;
    }
  }
  if (frames > 1 && !options.json) {
    print_line(
        fmt::format("{}: max_pillars bites in {} (most occupied cells: {}), max_points in {}",
                    counted(frames, "frame"), grouped(over_max_pillars), grouped(max_cells_found),
                    grouped(over_max_points)));
  }
  return status;
}

}  // namespace pillarize::cli
