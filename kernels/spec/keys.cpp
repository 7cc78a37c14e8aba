#include <algorithm>
#include <array>
#include <cmath>
#include <ranges>
#include <type_traits>
#include <utility>

#include "core/float_mode.hpp"
#include "core/text.hpp"
#include "pillarize/spec_keys.hpp"

namespace pillarize {
namespace {

using Names = std::vector<std::string>;
using Form = SpecKey::Form;

constexpr std::array<std::string_view, 6> layout_names{
    "raw", "pointpillars", "openpcdet", "mmdet3d-legacy", "mean", "dynamic"};

constexpr std::array<std::string_view, 3> pillar_policies{"first", "nearest", "front"};
constexpr std::array<std::string_view, 2> point_policies{"first", "random"};

std::span<const std::string_view> names_of(Layout) { return layout_names; }
std::span<const std::string_view> names_of(KeepPillars) { return pillar_policies; }
std::span<const std::string_view> names_of(KeepPoints) { return point_policies; }

/// An enumeration whose values number its names.
template <typename T>
concept Choice = requires(T value) { names_of(value); };

std::string_view checked_name(std::string_view key, Choice auto value) {
  const auto index = static_cast<std::size_t>(value);
  if (index >= names_of(value).size()) refuse(key, ": ", index, " is not one of its choices");
  return names_of(value)[index];
}

std::size_t choose(std::string_view text, std::span<const std::string_view> choices) {
  const auto found = std::ranges::find(choices, text);
  if (found == choices.end()) refuse(quote(text), " is not one of ", join(choices));
  return found - choices.begin();
}

template <typename Number>
Number parse_number(std::string_view text, std::string_view kind) {
  const auto number = to_number<Number>(text);
  if (!number) refuse(quote(text), " is not ", kind);
  return *number;
}

// Each type of value has a parse() and a format(), which undo each other.

void parse(std::string_view text, std::string& value) { value = text; }

void parse(std::string_view text, std::int64_t& value) {
  // Configs written by Python or a spreadsheet have 20.0 and 4e4.
  const double real = to_number<double>(text).value_or(NAN);
  const bool is_whole = std::abs(real) < 0x1p53 && real == std::trunc(real);
  value = is_whole ? static_cast<std::int64_t>(real)
                   : parse_number<std::int64_t>(text, "a whole number");
}

void parse(std::string_view text, double& value) {
  const auto parts = split(text, '/');
  value = parse_number<double>(parts.size() == 2 ? parts[0] : text, "a number");
  if (parts.size() == 2) value /= parse_number<double>(parts[1], "a number");
}

void parse(std::string_view text, bool& value) {
  value = choose(text, std::array<std::string_view, 2>{"true", "false"}) == 0;
}

template <Choice T>
void parse(std::string_view text, T& value) {
  value = static_cast<T>(choose(text, names_of(value)));
}

void parse(std::string_view text, ScalarType& value) {
  constexpr std::array types{ScalarType::float32, ScalarType::float16};
  value = types[choose(text, std::array{name_of(types[0]), name_of(types[1])})];
}

void parse(std::string_view text, Names& value) {
  for (const std::string_view name : split(text, ',')) value.emplace_back(name);
}

template <typename Number, std::size_t count>
void parse(std::string_view text, std::array<Number, count>& value) {
  const auto parts = split(text, ',');
  if (parts.size() != count) refuse(quote(text), " has ", parts.size(), " values, not ", count);
  for (std::size_t i = 0; i < count; ++i) parse(parts[i], value[i]);
}

void parse(std::string_view text, FieldValues& value) {
  for (const std::string_view item : split(text, ',')) {
    const auto sides = split(item, '=');
    if (sides.size() != 2) refuse(quote(item), " is not of the form field=number");
    const auto [entry, is_new] = value.emplace(sides[0], 0);
    if (!is_new) refuse(quote(sides[0]), " appears twice");
    parse(sides[1], entry->second);
  }
}

std::string format(const std::string& value) { return value; }
std::string format(std::int64_t value) { return to_text(value); }
std::string format(double value) { return to_text(value); }
std::string format(bool value) { return value ? "true" : "false"; }
std::string format(Choice auto value) { return to_text(name_of(value)); }
std::string format(ScalarType value) { return to_text(name_of(value)); }
std::string format(const Names& value) { return join(value, ","); }

template <typename Number, std::size_t count>
std::string format(const std::array<Number, count>& value) {
  return join(value, ",");
}

std::string format(const FieldValues& value) {
  Names items;
  for (const auto& [name, number] : value) items.push_back(concat(name, "=", number));
  return format(items);
}

template <typename T>
SpecKey::Value value_of(const T& value) {
  if constexpr (std::is_enum_v<T>) {
    return name_of(value);
  } else {
    return value;
  }
}

template <typename T>
SpecKey::Value value_of(const std::optional<T>& value) {
  return value ? value_of(*value) : SpecKey::Value();
}

template <typename Number, std::size_t count>
SpecKey::Value value_of(const std::array<Number, count>& value) {
  return std::vector(value.begin(), value.end());
}

struct Key : SpecKey {
  void (*copy)(const Spec& from, Spec& to);
  void (*restate)(const ResolvedSpec& from, Spec& to);
};

template <auto member>
constexpr Key stated_key(std::string_view name, Form form, std::string_view help) {
  const auto set = [](Spec& spec, std::string_view key_name, std::string_view text) {
    const DefaultFloatMode mode;
    std::remove_reference_t<decltype(spec.*member)> value(std::in_place);
    try {
      parse(trim(text), *value);
    } catch (const InvalidArgument& error) {
      refuse(key_name, ": ", error.what());
    }
    spec.*member = std::move(value);
  };
  const auto get = [](const Spec& spec) {
    return spec.*member ? std::optional(format(*(spec.*member))) : std::nullopt;
  };
  const auto copy = [](const Spec& from, Spec& to) {
    if (from.*member) to.*member = from.*member;
  };
  return {{name, form, help, set, get, nullptr}, copy, nullptr};
}

template <auto member, auto completed>
constexpr Key key(std::string_view name, Form form, std::string_view help) {
  Key made = stated_key<member>(name, form, help);
  made.resolved = [](const ResolvedSpec& spec) { return value_of(spec.*completed); };
  made.restate = [](const ResolvedSpec& from, Spec& to) { to.*member = from.*completed; };
  return made;
}

/// A key that stored and printed specs leave out while it has its default.
template <auto member, auto completed>
constexpr Key optional_key(std::string_view name, Form form, std::string_view help) {
  Key made = key<member, completed>(name, form, help);
  made.restate = [](const ResolvedSpec& from, Spec& to) {
    if (from.*completed != ResolvedSpec().*completed) to.*member = from.*completed;
  };
  return made;
}

constexpr std::array keys{
    stated_key<&Spec::preset>("preset", Form::name, "A named base, which the other keys override"),
    key<&Spec::range, &ResolvedSpec::range>("range", Form::numbers,
                                            "xmin,ymin,zmin,xmax,ymax,zmax"),
    key<&Spec::voxel_size, &ResolvedSpec::voxel_size>("voxel_size", Form::numbers,
                                                      "A cell's size along x,y,z"),
    key<&Spec::grid_size, &ResolvedSpec::grid_size>(
        "grid_size", Form::numbers, "Cells along x,y,z, where range and size leave it in doubt"),
    key<&Spec::max_points, &ResolvedSpec::max_points>("max_points", Form::number,
                                                      "Points kept in each pillar"),
    key<&Spec::max_pillars, &ResolvedSpec::max_pillars>("max_pillars", Form::number,
                                                        "Pillars kept in each frame"),
    key<&Spec::fields, &ResolvedSpec::fields>("fields", Form::names,
                                              "The input fields to use, starting x,y,z"),
    key<&Spec::layout, &ResolvedSpec::layout>(
        "layout", Form::name, "raw, pointpillars, openpcdet, mmdet3d-legacy, mean or dynamic"),
    key<&Spec::channels, &ResolvedSpec::channels>(
        "channels", Form::names,
        "Your own layout: fields, dm_x, dm_y, dm_z, dc_x, dc_y, dc_z, distance "
        "and dc_distance"),
    key<&Spec::dtype, &ResolvedSpec::dtype>("dtype", Form::name, "float32 or float16"),
    key<&Spec::fixed_shape, &ResolvedSpec::fixed_shape>("fixed_shape", Form::flag,
                                                        "Fill max_pillars rows for every frame"),
    key<&Spec::point_map, &ResolvedSpec::point_map>("point_map", Form::flag,
                                                    "Also return each point's pillar"),
    optional_key<&Spec::scale, &ResolvedSpec::scale>("scale", Form::values,
                                                     "Multiply fields, as in intensity=1/255"),
    optional_key<&Spec::fill, &ResolvedSpec::fill>("fill", Form::values,
                                                   "Values for fields that a cloud lacks"),
    key<&Spec::min_range, &ResolvedSpec::min_range>(
        "min_range", Form::number,
        "Drop points with both |x| and |y| below this, before any transform"),
    key<&Spec::sweep_min_range, &ResolvedSpec::sweep_min_range>(
        "sweep_min_range", Form::number, "The same, for clouds whose time lag is not 0"),
    key<&Spec::clip_z, &ResolvedSpec::clip_z>("clip_z", Form::flag,
                                              "When off, every finite z is in layer 0"),
    optional_key<&Spec::packed, &ResolvedSpec::packed>(
        "packed", Form::flag, "Give the kept points alone, pillar after pillar"),
    optional_key<&Spec::capped, &ResolvedSpec::capped>(
        "capped", Form::flag, "When off, neither max_points nor max_pillars applies"),
    optional_key<&Spec::keep_pillars, &ResolvedSpec::keep_pillars>(
        "keep_pillars", Form::name, "Which pillars survive max_pillars: first, nearest or front"),
    optional_key<&Spec::keep_points, &ResolvedSpec::keep_points>(
        "keep_points", Form::name, "Which points survive max_points: first or random"),
    optional_key<&Spec::seed, &ResolvedSpec::seed>("seed", Form::number,
                                                   "Decides which points are the random ones"),
    optional_key<&Spec::shift, &ResolvedSpec::shift>("shift", Form::numbers,
                                                     "Added to x,y,z, after any transform"),
    optional_key<&Spec::tanh, &ResolvedSpec::tanh>("tanh", Form::names,
                                                   "Fields to pass through tanh, after any scale"),
    optional_key<&Spec::min_range_after_transform, &ResolvedSpec::min_range_after_transform>(
        "min_range_after_transform", Form::flag,
        "Judge min_range and sweep_min_range after the transform"),
    optional_key<&Spec::centre_z, &ResolvedSpec::centre_z>(
        "centre_z", Form::number, "The height that dc_z is measured from, in the lowest layer"),
    optional_key<&Spec::time_field, &ResolvedSpec::time_field>(
        "time_field", Form::name, "Another name for a cloud's time_lag field"),
    optional_key<&Spec::default_columns, &ResolvedSpec::default_columns>(
        "default_columns", Form::names, "The columns of arrays and files that come with no names"),
    optional_key<&Spec::encoder_channels, &ResolvedSpec::encoder_channels>(
        "encoder_channels", Form::names,
        "In the dynamic layout, the channels that an encoder takes"),
};

}  // namespace

std::span<const SpecKey> spec_keys() {
  static const std::vector<SpecKey> table(keys.begin(), keys.end());
  return table;
}

void set_key(Spec& spec, std::string_view key, std::string_view text) {
  const auto found = std::ranges::find(keys, key, &SpecKey::name);
  if (found == keys.end()) {
    refuse("unknown key ", quote(key), " (set to ", quote(text), "); the keys are ",
           join(keys | std::views::transform(&SpecKey::name)));
  }
  found->set(spec, key, text);
}

Spec merge(Spec base, const Spec& changes) {
  if (changes.range || changes.voxel_size) base.grid_size.reset();
  if (changes.layout) base.channels.reset();
  if (changes.channels) base.layout.reset();
  for (const Key& each : keys) each.copy(changes, base);
  return base;
}

Spec for_encoder(Spec spec) {
  if (spec.layout != Layout::dynamic || !spec.encoder_channels) return spec;
  const Spec changes{.channels = std::exchange(spec.encoder_channels, {}), .capped = false};
  return merge(std::move(spec), changes);
}

Spec ResolvedSpec::to_spec() const {
  Spec spec;
  for (const Key& each : keys | std::views::filter(&Key::restate)) each.restate(*this, spec);
  if (layout) spec.channels.reset();
  if (!capped) spec.max_points = spec.max_pillars = std::nullopt;
  if (layout == Layout::dynamic) spec.capped.reset();
  return spec;
}

std::string_view name_of(Layout layout) { return checked_name("layout", layout); }
std::string_view name_of(KeepPillars policy) { return checked_name("keep_pillars", policy); }
std::string_view name_of(KeepPoints policy) { return checked_name("keep_points", policy); }

}  // namespace pillarize
