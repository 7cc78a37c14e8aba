#include "inspect.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>
#include <sstream>

#include "console.hpp"
#include "inputs.hpp"
#include "json.hpp"
#include "numbers.hpp"
#include "pillarize/inspect.hpp"
#include "pillarize/io/config.hpp"
#include "pillarize/io/npz.hpp"
#include "pillarize/voxelizer.hpp"
#include "plan.hpp"
#include "survey.hpp"

namespace pillarize::cli {
namespace {

namespace fs = std::filesystem;

CloudSummary summarize(const Cloud& cloud) {
  CloudSummary summary{.points = static_cast<std::int64_t>(cloud.size()),
                       .time_lag = cloud.time_lag};
  for (const Field& field : cloud.fields) {
    FieldSummary found{field.name, field.type, std::nan(""), std::nan("")};
    for (std::size_t i = 0; i < cloud.size(); ++i) {
      const double value =
          load_number(&cloud.data[i * cloud.point_step + field.offset], field.type);
      if (std::isfinite(value)) {
        found.min = std::fmin(found.min, value);
        found.max = std::fmax(found.max, value);
      } else {
        ++found.non_finite;
      }
    }
    summary.fields.push_back(found);
  }
  return summary;
}

Fit measure_fit(const Settings& settings, const Frame& frame) {
  const ResolvedSpec& spec = settings.spec;
  const Survey found = survey(spec, frame);
  Fit fit{.stats = found.stats,
          .pillars = found.pillars,
          .advice = advise(settings, frame, found.stats)};
  for (std::size_t i = 0; i < found.points.size(); ++i) {
    const float* point = found.points[i];
    if (found.cell_of_point[i] >= 0 ||
        !std::all_of(point, point + 3, [](float v) { return std::isfinite(v); }))
      continue;
    for (std::size_t axis = 0; axis < (spec.clip_z ? 3 : 2); ++axis) {
      fit.outside[axis] += index_steps(spec, axis, point[axis]).inside ? 0 : 1;
    }
  }
  if (found.cells.empty()) return fit;
  std::vector<std::int32_t> counts;
  for (const Survey::Cell& cell : found.cells) {
    counts.push_back(cell.points);
    fit.overflowing += cell.kept && spec.max_points > 0 && cell.points > spec.max_points ? 1 : 0;
  }
  std::ranges::sort(counts);
  fit.median_points = counts[counts.size() / 2];
  fit.p99_points = counts[counts.size() * 99 / 100];
  fit.most_points = counts.back();
  if (spec.max_points > 0)
    fit.fill = static_cast<double>(fit.stats.kept) / fit.pillars / spec.max_points;
  return fit;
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
                         grouped(fit.in_range()), percent(fit.in_range(), stats.points),
                         grouped(fit.outside[0]), grouped(fit.outside[1]),
                         grouped(fit.outside[2])));
  print_line(fmt::format("  kept: {} ({}); {}", grouped(stats.kept),
                         percent(stats.kept, stats.points), dropped_in_words(stats)));
  print_line(
      fmt::format("  occupied cells: {}; points in one: median {}, 99th percentile {}, most {}",
                  grouped(stats.pillars_found), grouped(fit.median_points), grouped(fit.p99_points),
                  grouped(fit.most_points)));
  if (spec.layout != Layout::dynamic) {
    print_line(fmt::format("  max_pillars {}: {} used, {} dropped", grouped(spec.max_pillars),
                           percent(fit.pillars, spec.max_pillars),
                           counted(stats.pillars_found - fit.pillars, "pillar")));
    print_line(fmt::format("  max_points {}: {} over it ({}); fill {:.1f}% of slots",
                           grouped(spec.max_points), counted(fit.overflowing, "pillar"),
                           percent(fit.overflowing, fit.pillars), 100 * fit.fill));
  }
  for (const Advice& advice : fit.advice) print_line("  hint: " + advice.text);
}

void print_clouds(const Inspection& inspection) {
  std::int64_t points = 0;
  for (const CloudSummary& cloud : inspection.clouds) points += cloud.points;
  print_line(inspection.input.string() + ": " + counted(points, "point"));
  for (std::size_t i = 0; const CloudSummary& cloud : inspection.clouds) {
    if (inspection.clouds.size() > 1) {
      print_line(fmt::format("  cloud {}: {}, time lag {} s", i++, counted(cloud.points, "point"),
                             cloud.time_lag));
    }
    print_cloud(cloud);
  }
}

void inspect_stored(const fs::path& path, bool json) {
  const io::StoredResult stored = io::read_result(path);
  if (json) return print_line(to_json(path, stored));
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
  Inspection inspection{.input = path};
  for (const Cloud& cloud : frame.clouds) inspection.clouds.push_back(summarize(cloud));
  if (!json) print_clouds(inspection);
  if (settings) {
    inspection.fit = io::naming(path, [&] { return measure_fit(*settings, frame); });
    if (!json) print_fit(*inspection.fit, settings->spec);
  }
  if (json) print_line(to_json(inspection));
  return inspection.fit;
}

}  // namespace

Exit run_inspect(const InspectOptions& options) {
  const auto settings = has_spec(options.spec) ? std::optional(settle(options.spec)) : std::nullopt;
  const Reading reading = settings ? settings->reading : settle_reading(options.spec);
  Exit status = Exit::done;
  std::int64_t frames = 0;
  std::int64_t over_max_pillars = 0;
  std::int64_t over_max_points = 0;
  std::int64_t most_cells = 0;
  for (const fs::path& path : find_inputs(options.inputs)) {
    try {
      if (io::has_suffix(path, ".npz")) {
        inspect_stored(path, options.json);
      } else if (const auto fit = inspect_input(path, reading, settings, options.json)) {
        ++frames;
        over_max_pillars += fit->stats.over_max_pillars > 0 ? 1 : 0;
        over_max_points += fit->stats.over_max_points > 0 ? 1 : 0;
        most_cells = std::max(most_cells, fit->stats.pillars_found);
      }
    } catch (const InvalidArgument& error) {
      print_error(error.what());
      if (options.json) print_line(to_json(Outcome{.input = path, .error = error.what()}));
      status = Exit::failed;
    }
  }
  if (frames > 1 && !options.json) {
    print_line(
        fmt::format("{}: max_pillars bites in {} (most occupied cells: {}), max_points in {}",
                    counted(frames, "frame"), grouped(over_max_pillars), grouped(most_cells),
                    grouped(over_max_points)));
  }
  return status;
}

}  // namespace pillarize::cli
