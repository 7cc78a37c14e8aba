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
  /// An axis's units in a metre.
  double per_metre = 1;

  [[nodiscard]] bool is_axis() const { return name == "x" || name == "y" || name == "z"; }
};

/// Throws InvalidArgument for an axis in a unit that is not known.
std::vector<Column> to_columns(std::span<const std::string_view> header);

/// If the spec takes an intensity that no field has, gives the name to the only one that could be
/// it.
void name_intensity(const ResolvedSpec& spec, std::vector<Field>& fields);

}  // namespace pillarize::io
