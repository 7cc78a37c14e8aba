#include "table_header.hpp"

#include <algorithm>
#include <array>
#include <map>

#include "pillarize/columns.hpp"
#include "pillarize/io/file.hpp"
#include "pillarize/text.hpp"

namespace pillarize::io {
namespace {

/// In lower case, the plainest first: Ouster's first return, then those of VeloView and ParaView.
std::vector<std::string> names_of_axis(std::size_t axis) {
  const std::string letter(1, "xyz"[axis]);
  const std::string number = to_text(axis);
  return {letter,
          letter + "1",
          "points_m_xyz:" + number,
          "points:" + number,
          "point:" + number,
          "points_" + number};
}

/// How many of each make a metre, or 0 for those that are only recognised.
const std::map<std::string, double> lengths{{"m", 1},
                                            {"meters", 1},
                                            {"metres", 1},
                                            {"cm", 100},
                                            {"mm", 1000},
                                            {"millimeters", 1000},
                                            {"millimetres", 1000},
                                            {"km", 0},
                                            {"dm", 0},
                                            {"ft", 0},
                                            {"feet", 0},
                                            {"in", 0},
                                            {"inches", 0}};

/// The name and the unit of "X (mm)", "X [mm]", "X/mm" or "x_mm".
Column split_unit(std::string_view title) {
  const std::size_t open = std::min(title.find_first_of("(["), title.size());
  std::string name(trim(title.substr(0, open)));
  std::ranges::replace(name, ' ', '_');
  if (open < title.size()) {
    const std::string_view rest = title.substr(open + 1);
    return {name, to_lower(to_text(trim(rest.substr(0, rest.find_first_of(")]")))))};
  }
  if (name.find_first_of("_/") == 1 && lengths.contains(name.substr(2))) {
    return {name.substr(0, 1), name.substr(2)};
  }
  return {name, ""};
}

}  // namespace

std::vector<Column> to_columns(std::span<const std::string_view> header) {
  std::vector<std::string> titles;
  for (const std::string_view cell : header) {
    // Where spaces separate the columns, they also part a name from its unit.
    if (!titles.empty() && (cell.starts_with('(') || cell.starts_with('['))) {
      titles.back() += cell;
    } else {
      titles.emplace_back(cell);
    }
  }
  std::vector<Column> columns;
  columns.reserve(titles.size());
  for (const std::string& title : titles) columns.push_back(split_unit(title));
  for (std::size_t axis = 0; axis < 3; ++axis) {
    bool found = false;
    for (const std::string& name : names_of_axis(axis)) {
      for (Column& column : columns) {
        if (to_lower(column.name) != name) continue;
        column.name = "xyz"[axis];
        found = true;
      }
      if (found) break;
    }
  }
  return columns;
}

void read_units(std::span<const std::string_view> line, std::span<Column> columns) {
  for (std::size_t i = 0; i < std::min(line.size(), columns.size()); ++i) {
    const auto [bare, in_brackets] = split_unit(line[i]);
    const std::string unit = bare.empty() ? in_brackets : to_lower(bare);
    if (lengths.contains(unit)) columns[i].unit = unit;
  }
}

double units_per_metre(const Column& axis) {
  const auto found = lengths.find(axis.unit.empty() ? "m" : axis.unit);
  if (found != lengths.end() && found->second != 0) return found->second;
  throw InvalidArgument("its column " + quote(axis.name) + " is in " + quote(axis.unit) +
                        ", not in m, cm or mm");
}

void name_intensity(const ResolvedSpec& spec, std::vector<Field>& fields) {
  constexpr std::array stand_ins{"i",      "reflectivity",   "reflectance",
                                 "signal", "signal_photons", "scalar_field"};
  const auto could_be = [&](const Field& field) {
    return std::ranges::count(stand_ins, to_lower(field.name)) > 0 &&
           std::ranges::count(spec.fields, to_lower(field.name)) == 0;
  };
  if (std::ranges::count(spec.fields, "intensity") > 0 && !find_field(spec, fields, "intensity") &&
      std::ranges::count_if(fields, could_be) == 1) {
    std::ranges::find_if(fields, could_be)->name = "intensity";
  }
}

}  // namespace pillarize::io
