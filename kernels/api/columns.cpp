#include "pillarize/columns.hpp"

#include <algorithm>

#include "core/text.hpp"

namespace pillarize {
namespace {

bool equal_in_any_case(std::string_view a, std::string_view b) {
  const auto lower = [](char c) { return c >= 'A' && c <= 'Z' ? c - 'A' + 'a' : c; };
  return std::ranges::equal(a, b, {}, lower, lower);
}

template <typename Matches>
std::optional<Field> only_field(std::span<const Field> fields, std::string_view name,
                                const Matches& matches) {
  const auto found = std::ranges::find_if(fields, matches, &Field::name);
  if (found == fields.end()) return std::nullopt;
  if (std::ranges::any_of(found + 1, fields.end(), matches, &Field::name)) {
    refuse("several fields are named ", quote(name));
  }
  return *found;
}

}  // namespace

bool is_unnamed(std::span<const Field> fields) {
  return std::ranges::all_of(fields, &std::string::empty, &Field::name);
}

std::vector<std::size_t> unnamed_widths(const ResolvedSpec& spec) {
  if (!spec.default_columns.empty()) return {spec.default_columns.size()};
  std::vector<std::size_t> widths{spec.fields.size()};
  while (widths.back() > 0 && spec.fill.contains(spec.fields[widths.back() - 1])) {
    widths.push_back(widths.back() - 1);
  }
  return widths;
}

std::span<const std::string> unnamed_columns(const ResolvedSpec& spec, std::size_t count,
                                             std::size_t rows) {
  const std::size_t widest = std::max(spec.fields.size(), spec.default_columns.size());
  if (rows >= 3 && count > widest && count > rows && (rows <= widest || count > 32)) {
    refuse("there are ", rows, " rows of ", count,
           " columns, so they look transposed: each point must be a row");
  }
  if (const auto& stated = spec.default_columns; !stated.empty()) {
    if (count == stated.size()) return stated;
    if (count != spec.fields.size()) {
      refuse("there are ", count, " unnamed columns for the ", stated.size(), " default_columns ",
             join(stated), "; name the columns with `columns` (--columns)");
    }
  }
  const std::span fields = spec.fields;
  if (std::ranges::count(fields, "time_lag") > 0) {
    refuse("the spec has time_lag, which is never taken from unnamed columns (in its place KITTI ",
           "has reflectance, nuScenes the ring); name the columns with `columns` (--columns), as ",
           "in x,y,z,intensity");
  }
  if (count != fields.size() && std::ranges::count(unnamed_widths(spec), count) == 0) {
    refuse("there are ", count, " unnamed columns for the ", fields.size(), " fields ",
           join(fields), "; name the columns with `columns` (--columns), or set `fields`");
  }
  return fields.first(count);
}

std::optional<Field> find_field(const ResolvedSpec& spec, std::span<const Field> fields,
                                std::string_view name) {
  if (auto exact = only_field(fields, name, [&](auto& own) { return own == name; })) return exact;
  const std::string_view other = name == "time_lag" ? std::string_view(spec.time_field) : name;
  auto found = only_field(fields, name, [&](std::string_view own) {
    constexpr std::string_view prefix = "scalar_";
    const bool prefixed = equal_in_any_case(own.substr(0, prefix.size()), prefix);
    const std::string_view bare = own.substr(prefixed ? prefix.size() : 0);
    return (equal_in_any_case(bare, name) || equal_in_any_case(bare, other)) &&
           std::ranges::count(spec.fields, own) == 0;
  });
  const auto packed = std::ranges::find_if(fields, is_packed_colour);
  if (found || packed == fields.end()) return found;
  return only_field(colour_fields(*packed), name, [&](auto& own) { return own == name; });
}

bool is_packed_colour(const Field& field) {
  return (field.name == "rgb" || field.name == "rgba") && size_of(field.type) == 4;
}

std::array<Field, 3> colour_fields(const Field& packed) {
  return {{{"red", packed.offset + 2, ScalarType::uint8},
           {"green", packed.offset + 1, ScalarType::uint8},
           {"blue", packed.offset, ScalarType::uint8}}};
}

}  // namespace pillarize
