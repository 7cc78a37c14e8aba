#pragma once

#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "pillarize/cloud.hpp"
#include "pillarize/spec.hpp"

// What viewers and spreadsheets call the columns of a text cloud.
namespace pillarize::io {

struct Column {
  /// Without its unit, and with underscores for spaces. The axes are "x", "y" and "z".
  std::string name{};
  /// In lower case, and empty if none is stated.
  std::string unit{};

  [[nodiscard]] bool is_axis() const { return name == "x" || name == "y" || name == "z"; }
};

std::vector<Column> to_columns(std::span<const std::string_view> header);

/// Gives the columns any units of length that a line under the header states.
void read_units(std::span<const std::string_view> line, std::span<Column> columns);

/// Throws InvalidArgument for a unit that is not converted.
double units_per_metre(const Column& axis);

/// If the spec takes an intensity that no field has, gives the name to the only one that could be
/// it.
void name_intensity(const ResolvedSpec& spec, std::vector<Field>& fields);

}  // namespace pillarize::io
