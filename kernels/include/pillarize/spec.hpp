#pragma once

#include <array>
#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "pillarize/scalar.hpp"

namespace pillarize {

/// What the `voxels` tensor holds. docs/spec.md gives the channels of each.
enum class Layout : std::uint8_t { raw, pointpillars, openpcdet, mmdet3d_legacy, mean, dynamic };

/// Which pillars survive `max_pillars`, and which points `max_points`.
enum class KeepPillars : std::uint8_t { first, nearest, front };
enum class KeepPoints : std::uint8_t { first, random };

/// Cells along x, y and z.
using GridSize = std::array<std::int64_t, 3>;

/// A number for each of some fields, by name.
using FieldValues = std::map<std::string, double>;

/// What to compute, as the user states it. A key left unset comes from the preset, or is the
/// default: `Spec{.preset = "kitti", .layout = Layout::openpcdet}`. docs/spec.md explains each key.
struct Spec {
  std::optional<std::string> preset{};
  std::optional<std::array<double, 6>> range{};
  std::optional<std::array<double, 3>> voxel_size{};
  std::optional<GridSize> grid_size{};
  std::optional<std::int64_t> max_points{};
  std::optional<std::int64_t> max_pillars{};
  std::optional<std::vector<std::string>> fields{};
  std::optional<Layout> layout{};
  std::optional<std::vector<std::string>> channels{};
  std::optional<ScalarType> dtype{};
  std::optional<bool> fixed_shape{};
  std::optional<bool> point_map{};
  std::optional<FieldValues> scale{};
  std::optional<FieldValues> fill{};
  std::optional<double> min_range{};
  std::optional<double> sweep_min_range{};
  std::optional<bool> clip_z{};
  std::optional<bool> packed{};
  std::optional<bool> capped{};
  std::optional<KeepPillars> keep_pillars{};
  std::optional<KeepPoints> keep_points{};
  std::optional<std::int64_t> seed{};
  std::optional<std::array<double, 3>> shift{};
  std::optional<std::vector<std::string>> tanh{};
  std::optional<bool> min_range_after_transform{};
  std::optional<double> centre_z{};
  std::optional<std::string> time_field{};
  std::optional<std::vector<std::string>> default_columns{};
  std::optional<std::vector<std::string>> encoder_channels{};

  bool operator==(const Spec&) const = default;
};

/// A spec that resolve() has checked and completed.
struct ResolvedSpec {
  std::array<double, 6> range{};
  std::array<double, 3> voxel_size{};
  GridSize grid_size{};
  /// Both caps are 0 unless `capped`.
  std::int64_t max_points = 0;
  std::int64_t max_pillars = 0;
  std::vector<std::string> fields;
  /// Unset when `channels` is the user's own list.
  std::optional<Layout> layout;
  /// The last axis of `voxels`, whatever the layout. Empty in the dynamic layout.
  std::vector<std::string> channels;
  ScalarType dtype = ScalarType::float32;
  bool fixed_shape = false;
  bool point_map = false;
  FieldValues scale;
  FieldValues fill;
  double min_range = 0;
  double sweep_min_range = 0;
  bool clip_z = true;
  bool packed = false;
  bool capped = true;
  KeepPillars keep_pillars = KeepPillars::first;
  KeepPoints keep_points = KeepPoints::first;
  std::int64_t seed = 0;
  std::array<double, 3> shift{};
  std::vector<std::string> tanh;
  bool min_range_after_transform = false;
  /// Unset for the middle of the lowest cell.
  std::optional<double> centre_z;
  std::string time_field = "time_lag";
  std::vector<std::string> default_columns;
  std::vector<std::string> encoder_channels;

  /// A spec that names no preset and resolves to this one: the form to store or to send.
  [[nodiscard]] Spec to_spec() const;
  bool operator==(const ResolvedSpec&) const = default;
};

/// Applies the preset and the defaults. Throws InvalidArgument, naming the key and its value.
ResolvedSpec resolve(const Spec& spec);

/// `base` with every key that `changes` sets. A new range or voxel size drops the base's
/// `grid_size`, and `layout` and `channels` replace each other.
Spec merge(Spec base, const Spec& changes);

/// The spec to run an encoder with. One of the dynamic layout becomes uncapped, with its
/// `encoder_channels` as the channels. Any other is returned as it is.
Spec for_encoder(Spec spec);

std::vector<std::string> preset_names();

/// The name in specs, such as "mmdet3d-legacy".
std::string_view name_of(Layout layout);
std::string_view name_of(KeepPillars policy);
std::string_view name_of(KeepPoints policy);

}  // namespace pillarize
