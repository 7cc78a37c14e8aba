#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <array>
#include <bit>
#include <charconv>
#include <cmath>

#include "input/frames.hpp"
#include "pillarize/inspect.hpp"
#include "report/console.hpp"
#include "report/json.hpp"
#include "report/survey.hpp"

namespace pillarize::cli {
namespace {

/// The usual ways in which a port departs from the contract's index arithmetic.
struct Port {
  std::string_view key;
  std::string_view words;
};
constexpr std::array<Port, 3> ports{
    {{"double", "in double"}, {"reciprocal", "by reciprocal"}, {"half", "in half"}}};

/// The nearest binary16 value, ties to even, and infinity past the largest.
float round_to_half(float value) {
  const float size = std::abs(value);
  if (!(size < 65520)) return value * INFINITY;
  // A number 2^13 times as large has just the precision of a half.
  const auto power = std::bit_cast<float>(std::bit_cast<std::uint32_t>(size) & 0x7f800000U);
  const float large = std::max(power, 0x1p-14F) * 0x1p13F;
  return std::copysign((size + large) - large, value);
}

/// x and y, and z if the spec clips it.
std::size_t indexed_axes(const ResolvedSpec& spec) { return spec.clip_z ? 3 : 2; }

/// Each gives a function from a coordinate to what that port takes the floor of.
auto in_double(const ResolvedSpec& spec, std::size_t axis) {
  return [min = spec.range[axis], size = spec.voxel_size[axis]](float value) {
    return (value - min) / size;
  };
}

auto by_reciprocal(const ResolvedSpec& spec, std::size_t axis) {
  return [min = static_cast<float>(spec.range[axis]),
          reciprocal = 1 / static_cast<float>(spec.voxel_size[axis])](float value) {
    return (value - min) * reciprocal;
  };
}

/// A port's cell, or -1 off the grid.
std::int32_t to_cell(double quotient, std::int64_t cells) {
  return quotient >= 0 && quotient < cells ? static_cast<std::int32_t>(quotient) : -1;
}

/// One coordinate's way to its cell.
struct Explanation {
  std::size_t axis;
  float value;
  IndexSteps steps;
  /// What each port takes the floor of.
  std::array<double, ports.size()> quotients;
};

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
  if (to_cell(quotient, cells) >= 0) return fmt::format("cell {}", to_cell(quotient, cells));
  return fmt::format("outside (index {})", std::floor(quotient));
}

void print_axis(const Explanation& found, const ResolvedSpec& spec) {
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
    print_line(fmt::format(
        "  {:<22} {}, from {}{}", fmt::format("a port {}", ports[i].words),
        cell_in_words(theirs, cells),
        ports[i].key == "double" ? fmt::format("{}", theirs) : exact(static_cast<float>(theirs)),
        differs ? "  <- differs" : ""));
  }
}

void print_verdict(const std::vector<Explanation>& axes, const ResolvedSpec& spec) {
  std::array<std::int64_t, 3> cell{};
  for (const Explanation& found : axes) {
    if (!found.steps.inside) return print_line("the point is dropped: it is off the grid");
    cell[found.axis] = static_cast<std::int64_t>(found.steps.index);
  }
  if (axes.size() == 1) return;
  const std::int64_t flat = (cell[2] * spec.grid_size[1] + cell[1]) * spec.grid_size[0] + cell[0];
  print_line(fmt::format("coords (z, y, x) = ({}, {}, {}), flat index {}{}", cell[2], cell[1],
                         cell[0], flat,
                         axes.size() < indexed_axes(spec) ? ", for a z in layer 0" : ""));
}

Json to_json(const Explanation& found) {
  const auto number = [](float value) -> Json {
    return {{"value", value}, {"bits", fmt::format("{:08x}", std::bit_cast<std::uint32_t>(value))}};
  };
  const IndexSteps& steps = found.steps;
  Json json{{"input", number(found.value)},
            {"min", number(steps.min)},
            {"size", number(steps.size)},
            {"offset", number(steps.offset)},
            {"quotient", number(steps.quotient)},
            {"index", steps.index},
            {"inside", steps.inside}};
  for (std::size_t i = 0; i < ports.size(); ++i) {
    json["ports"][std::string(ports[i].key)] = std::floor(found.quotients[i]);
  }
  return json;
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

  std::vector<Explanation> all;
  Json json;
  for (std::size_t axis = 0; axis < std::min(given, indexed_axes(spec)); ++axis) {
    const float value = point[0][axis];
    all.push_back({axis,
                   value,
                   index_steps(spec, axis, value),
                   {in_double(spec, axis)(value), by_reciprocal(spec, axis)(value),
                    index_steps(spec, axis, round_to_half(value)).quotient}});
    json[std::string(1, "xyz"[axis])] = to_json(all.back());
  }
  if (options.json) return print_line(to_line(json));
  for (const Explanation& found : all) print_axis(found, spec);
  print_verdict(all, spec);
}

/// The points that a port would put in another cell, or take in, or leave out.
struct Moved {
  std::int64_t count = 0;
  std::array<float, 3> first{};
};

/// Each point's cell along x, y and z, or -1 off the grid.
using Cells = std::array<std::vector<std::int32_t>, 3>;

/// The cells that a port finds along one axis.
std::vector<std::int32_t> port_cells(std::span<const float> values, auto quotient,
                                     std::int64_t count) {
  std::vector<std::int32_t> cells(values.size());
  std::ranges::transform(values, cells.begin(),
                         [=](float value) { return to_cell(quotient(value), count); });
  return cells;
}

void find_moved(const ResolvedSpec& spec, const Points& chunk,
                std::span<const std::int32_t> cell_of_point,
                std::array<Moved, ports.size()>& moved) {
  Cells ours;
  std::array<Cells, ports.size()> theirs;
  for (std::size_t axis = 0; axis < 3; ++axis) {
    std::vector<float> values = chunk.column(axis);
    ours[axis] = cells_along(spec, axis, values);
    if (axis >= indexed_axes(spec)) {
      for (Cells& cells : theirs) cells[axis] = ours[axis];
      break;
    }
    theirs[0][axis] = port_cells(values, in_double(spec, axis), spec.grid_size[axis]);
    theirs[1][axis] = port_cells(values, by_reciprocal(spec, axis), spec.grid_size[axis]);
    for (float& value : values) value = round_to_half(value);
    theirs[2][axis] = cells_along(spec, axis, values);
  }
  for (std::size_t i = 0; i < ports.size(); ++i) {
    const auto& [x, y, z] = theirs[i];
    for (std::size_t p = 0; p < x.size(); ++p) {
      if (x[p] == ours[0][p] && y[p] == ours[1][p] && z[p] == ours[2][p]) continue;
      // A point on the grid and in no cell was too close, and would be so in any port.
      const bool inside = std::min({ours[0][p], ours[1][p], ours[2][p]}) >= 0;
      const bool counts = inside ? cell_of_point[p] >= 0 : std::min({x[p], y[p], z[p]}) >= 0;
      if (counts && moved[i].count++ == 0) moved[i].first = {chunk[p][0], chunk[p][1], chunk[p][2]};
    }
  }
}

void explain_file(const ExplainOptions& options, const Settings& settings) {
  const Frame frame = to_frame(read_input(options.input), settings.reading);
  const Survey found = io::naming(options.input, [&] { return survey(settings.spec, frame); });
  std::array<Moved, ports.size()> moved{};
  for_each_chunk(settings.spec, frame, [&](const Points& chunk, std::size_t first) {
    find_moved(settings.spec, chunk, found.cell_of_point.subspan(first), moved);
  });
  const std::string input = options.input;
  if (options.json) {
    Json json{
        {"input", input}, {"points", found.stats.points}, {"in_range", in_range(found.stats)}};
    for (std::size_t i = 0; i < ports.size(); ++i) {
      json["moved"][std::string(ports[i].key)] = moved[i].count;
    }
    return print_line(to_line(json));
  }
  print_line(fmt::format("{}: {}, {} in range", input, counted(found.stats.points, "point"),
                         grouped(in_range(found.stats))));
  print_line("points that a port would put in another cell, or on the other side of the range:");
  for (std::size_t i = 0; i < ports.size(); ++i) {
    const auto& [count, first] = moved[i];
    print_line(fmt::format(
        "  {:<13} {:>7}{}", ports[i].words, grouped(count),
        count > 0 ? fmt::format("   the first: --point={}", fmt::join(first, ",")) : ""));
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
