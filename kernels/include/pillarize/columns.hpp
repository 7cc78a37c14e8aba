#pragma once

#include <array>
#include <cstddef>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "pillarize/cloud.hpp"
#include "pillarize/spec.hpp"

// How a cloud's fields are matched with a spec's, whether they come from an array, a file or a
// request.
namespace pillarize {

/// Whether no field has a name, as in a plain array.
bool is_unnamed(std::span<const Field> fields);

/// How many columns a cloud without names may have, the likeliest first: the spec's
/// `default_columns`, or else one for each of its fields, or fewer if `fill` covers the rest.
std::vector<std::size_t> unnamed_widths(const ResolvedSpec& spec);

/// The names of `count` columns that have none: the spec's `default_columns` if they are as many,
/// or else its first fields. Throws InvalidArgument if neither fit, or if the fields have
/// `time_lag`. `rows` serves only the message.
std::span<const std::string> unnamed_columns(const ResolvedSpec& spec, std::size_t count,
                                             std::size_t rows = 0);

/// The cloud's field for one of the spec's: that of the same name, or else one that the spec does
/// not name and that differs only in case or by CloudCompare's "scalar_" prefix. `time_lag` may
/// also go by the spec's `time_field`. Throws InvalidArgument if several match equally well.
std::optional<Field> find_field(const ResolvedSpec& spec, std::span<const Field> fields,
                                std::string_view name);

/// Whether it is PCL's `rgb` or `rgba`, which packs a colour's bytes into one number.
bool is_packed_colour(const Field& field);
/// Its `red`, `green` and `blue`, which find_field() also finds.
std::array<Field, 3> colour_fields(const Field& packed);

}  // namespace pillarize
