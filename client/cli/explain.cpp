#include "explain.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <bit>
#include <charconv>
#include <cmath>

#include "console.hpp"
#include "inputs.hpp"
#include "json.hpp"
#include "numbers.hpp"
#include "survey.hpp"

namespace pillarize::cli {
namespace {

std::size_t indexed_axes(const ResolvedSpec& spec) { return spec.clip_z ? 3 : 2; }

double quotient(Port port, const ResolvedSpec& spec, std::size_t axis, float value) {
  if (port == Port::in_double) return (value - spec.range[axis]) / spec.voxel_size[axis];
  const IndexSteps steps =
      index_steps(spec, axis, port == Port::in_half ? round_to_half(value) : value);
  return port == Port::in_half ? steps.quotient : steps.offset * (1 / steps.size);
}

std::optional<std::int32_t> to_cell(double quotient, std::int64_t cells) {
  if (quotient >= 0 && quotient < cells) return static_cast<std::int32_t>(quotient);
  return std::nullopt;
}

/// Every digit: a binary32 value has at most 149 after the point.
std::string exact(float value) {
  std::array<char, 200> digits{};
  std::string text(
      digits.data(),
      std::to_chars(digits.begin(), digits.end(), value, std::chars_format::fixed, 149).ptr);
  if (!std::isfinite(value)) return text;
  text.erase(text.find_last_not_of('0') + 1);
  if (text.ends_with('.')) text.pop_back();
  return text;
}

std::string cell_in_words(double quotient, std::int64_t cells) {
  if (const auto cell = to_cell(quotient, cells)) return fmt::format("cell {}", *cell);
  return fmt::format("outside (index {})", std::floor(quotient));
}

void print_axis(const AxisExplanation& found, const ResolvedSpec& spec) {
  const char name = "xyz"[found.axis];
  const std::int64_t cells = spec.grid_size[found.axis];
  const IndexSteps& steps = found.steps;
  const auto step = [](const std::string& label, float value) {
    print_line(fmt::format("  {:<22} {:08x}  {}", label, std::bit_cast<std::uint32_t>(value),
                           exact(value)));
  };
  print_line(fmt::format("{} = {}: {} of {}", name, found.value,
                         cell_in_words(steps.quotient, cells), cells));
  step(fmt::format("{} as float32", name), found.value);
  step(fmt::format("min = {}", spec.range[found.axis]), steps.min);
  step(fmt::format("size = {}", spec.voxel_size[found.axis]), steps.size);
  step(fmt::format("{} - min", name), steps.offset);
  step(fmt::format("({} - min) / size", name), steps.quotient);
  step("floor", steps.index);
  for (std::size_t i = 0; i < ports.size(); ++i) {
    const double theirs = found.quotients[i];
    const bool differs = to_cell(theirs, cells) != to_cell(steps.quotient, cells);
    print_line(fmt::format("  {:<22} {}, from {}{}", fmt::format("a port {}", ports[i].words),
                           cell_in_words(theirs, cells),
                           ports[i].port == Port::in_double ? fmt::format("{}", theirs)
                                                            : exact(static_cast<float>(theirs)),
                           differs ? "  <- differs" : ""));
  }
}

void print_verdict(const std::vector<AxisExplanation>& axes, const ResolvedSpec& spec) {
  std::array<std::int64_t, 3> cell{};
  for (const AxisExplanation& found : axes) {
    if (!found.steps.inside) return print_line("the point is dropped: it is off the grid");
    cell[found.axis] = static_cast<std::int64_t>(found.steps.index);
  }
  if (axes.size() == 1) return;
  const std::int64_t flat = (cell[2] * spec.grid_size[1] + cell[1]) * spec.grid_size[0] + cell[0];
  print_line(fmt::format("coords (z, y, x) = ({}, {}, {}), flat index {}{}", cell[2], cell[1],
                         cell[0], flat,
                         axes.size() < indexed_axes(spec) ? ", for a z in layer 0" : ""));
}

void explain_point(const ExplainOptions& options, const Settings& settings) {
  const ResolvedSpec& spec = settings.spec;
  std::vector<double> typed = parse_numbers("--point", options.point);
  const std::size_t given = typed.size();
  if (given > 3 || (settings.reading.transform && given < 3)) {
    throw UsageError("--point takes X,Y,Z, and needs all three with --origin or --transform");
  }
  typed.resize(spec.fields.size());
  Cloud cloud = Cloud::packed(std::as_bytes(std::span(typed)), ScalarType::float64, spec.fields);
  cloud.transform = settings.reading.transform;
  const Points point(spec, cloud);

  std::vector<AxisExplanation> axes;
  for (std::size_t axis = 0; axis < std::min(given, indexed_axes(spec)); ++axis) {
    AxisExplanation found{axis, point[0][axis], index_steps(spec, axis, point[0][axis])};
    for (std::size_t i = 0; i < ports.size(); ++i)
      found.quotients[i] = quotient(ports[i].port, spec, axis, found.value);
    axes.push_back(found);
  }
  if (options.json) return print_line(to_json(axes));
  for (const AxisExplanation& found : axes) print_axis(found, spec);
  print_verdict(axes, spec);
}

bool moves(Port port, const ResolvedSpec& spec, const float* point) {
  bool ours_inside = true;
  bool theirs_inside = true;
  bool same_cell = true;
  for (std::size_t axis = 0; axis < indexed_axes(spec); ++axis) {
    const auto ours = to_cell(index_steps(spec, axis, point[axis]).quotient, spec.grid_size[axis]);
    const auto theirs = to_cell(quotient(port, spec, axis, point[axis]), spec.grid_size[axis]);
    ours_inside = ours_inside && ours;
    theirs_inside = theirs_inside && theirs;
    same_cell = same_cell && ours == theirs;
  }
  return (ours_inside || theirs_inside) && !same_cell;
}

void explain_file(const ExplainOptions& options, const Settings& settings) {
  const ResolvedSpec& spec = settings.spec;
  const Survey found = survey(spec, read_frame(options.input, settings));
  FrameExplanation counts{.points = found.stats.points};
  for (std::size_t p = 0; p < found.points.size(); ++p) {
    const float* point = found.points[p];
    bool on_grid = true;
    for (std::size_t axis = 0; axis < indexed_axes(spec); ++axis) {
      on_grid = on_grid && index_steps(spec, axis, point[axis]).inside;
    }
    // A point on the grid and in no cell was too close, and would be so in any port.
    if (on_grid && found.cell_of_point[p] < 0) continue;
    counts.in_range += on_grid ? 1 : 0;
    for (std::size_t i = 0; i < ports.size(); ++i) {
      if (moves(ports[i].port, spec, point) && counts.moved[i]++ == 0)
        counts.examples[i] = {point[0], point[1], point[2]};
    }
  }
  if (options.json) return print_line(to_json(options.input, counts));
  print_line(fmt::format("{}: {}, {} in range", options.input.string(),
                         counted(counts.points, "point"), grouped(counts.in_range)));
  print_line("points that a port would put in another cell, or on the other side of the range:");
  for (std::size_t i = 0; i < ports.size(); ++i) {
    const auto& example = counts.examples[i];
    print_line(fmt::format(
        "  {:<13} {:>7}{}", ports[i].words, grouped(counts.moved[i]),
        example ? fmt::format("   the first: --point={}", fmt::join(*example, ",")) : ""));
  }
}

}  // namespace

Exit run_explain(const ExplainOptions& options) {
  if (options.input.empty() && options.point.empty())
    throw UsageError("give a file, or --point X,Y,Z");
  (options.input.empty() ? explain_point : explain_file)(options, settle(options.spec));
  return Exit::done;
}

}  // namespace pillarize::cli
