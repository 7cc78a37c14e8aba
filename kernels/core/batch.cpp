#include "core/batch.hpp"

#include <algorithm>
#include <bit>
#include <limits>
#include <ranges>

#include "core/float_mode.hpp"
#include "core/lags.hpp"
#include "core/text.hpp"
#include "pillarize/columns.hpp"
#include "pillarize/limits.hpp"

static_assert(std::endian::native == std::endian::little);

namespace pillarize {
namespace {

using Mode = FieldSource::Mode;

constexpr std::string_view time_lag = "time_lag";

bool is_read(const FieldSource& field) {
  return field.mode != Mode::fill && field.mode != Mode::time_lag;
}

void check_fields(const Cloud& cloud) {
  for (const Field& field : cloud.fields) {
    const std::size_t end = field.offset + size_of(field.type);
    if (end > cloud.point_step) {
      refuse("field ", quote(field.name), " ends at byte ", end, ", past the point_step of ",
             cloud.point_step);
    }
  }
}

/// Returns the bytes up to the end of the last point.
std::size_t check_extent(const Cloud& cloud) {
  std::size_t points = 0;
  if (__builtin_mul_overflow(cloud.width, cloud.height, &points) ||
      points > limits::points_per_frame) {
    refuse(cloud.width, " x ", cloud.height, " points are more than the limit of ",
           limits::points_per_frame, " a frame");
  }
  if (points == 0 && !cloud.data.empty()) {
    refuse("the cloud has a width of ", cloud.width, " and a height of ", cloud.height, ", but ",
           cloud.data.size(), " bytes; set both, or give a cloud without points no data");
  }
  if (points == 0) return 0;
  if (cloud.point_step > std::numeric_limits<std::int32_t>::max()) {
    refuse("a point_step of ", cloud.point_step, " is too large");
  }
  const std::size_t row = cloud.width * cloud.point_step;
  const std::size_t row_step = cloud.row_step == 0 ? row : cloud.row_step;
  if (row_step < row) {
    refuse("the row_step of ", row_step, " is less than a row's ", row, " bytes");
  }
  std::size_t extent = 0;
  if (__builtin_mul_overflow(cloud.height - 1, row_step, &extent) ||
      __builtin_add_overflow(extent, row, &extent) || extent > cloud.data.size()) {
    refuse("the buffer is too short: it has ", cloud.data.size(), " bytes for ", cloud.height,
           " x ", cloud.width, " points with a point_step of ", cloud.point_step,
           " and a row_step of ", row_step);
  }
  if (cloud.data.data() == nullptr) refuse("the buffer is a null pointer");
  return extent;
}

void check_motion(const Cloud& cloud) {
  if (!std::isfinite(cloud.time_lag)) refuse("time_lag is ", cloud.time_lag, ", not finite");
  if (cloud.transform &&
      !std::ranges::all_of(*cloud.transform, [](double v) { return std::isfinite(v); })) {
    refuse("the transform is not finite: ", join(*cloud.transform));
  }
}

[[noreturn]] void refuse_stamps(const ResolvedSpec& spec, const std::string& finding) {
  refuse("the field ", quote(spec.time_field), " is the spec's time_field, and ", finding,
         ", as absolute stamps do. The model takes each point's age in seconds: give that as ",
         "time_lag, or set time_field to time_lag to use the cloud's own lag");
}

FieldSource bind_field(const ResolvedSpec& spec, const Cloud& cloud, const std::string& name,
                       const std::optional<Field>& field) {
  if (field) {
    const auto stated = spec.scale.find(name);
    const bool scaled = stated != spec.scale.end();
    const double scale = scaled ? stated->second : 1;
    if (std::ranges::count(spec.tanh, name) > 0) {
      return {scale, field->offset, field->type, Mode::tanh};
    }
    return {scaled ? scale : 0, field->offset, field->type, scaled ? Mode::scale : Mode::copy};
  }
  if (name == time_lag) return {0, 0, ScalarType::float32, Mode::time_lag};
  if (const auto fill = spec.fill.find(name); fill != spec.fill.end()) {
    return {fill->second, 0, ScalarType::float32, Mode::fill};
  }
  const auto shown = [](const Field& present) { return quote(present.name); };
  refuse("there is no field ", quote(name), " among ",
         join(cloud.fields | std::views::take(limits::fields) | std::views::transform(shown)),
         "; change `fields`, or give it a `fill` value");
}

struct BoundFields {
  std::uint32_t first = 0;
  /// The time_lag, if it was found under the spec's other name for it.
  std::optional<FieldSource> renamed_lag;
};

/// Appends the cloud's fields, unless the cloud before has the same.
BoundFields bind_fields(const ResolvedSpec& spec, const Cloud& cloud,
                        std::vector<FieldSource>& fields) {
  if (cloud.fields.empty()) refuse("the cloud has no fields");
  const bool unnamed = is_unnamed(cloud.fields);
  std::span<const std::string> names;
  if (unnamed) names = unnamed_columns(spec, cloud.fields.size(), cloud.size());
  // Columns that are the spec's own fields, in order, need no search.
  const bool in_order = names.data() == spec.fields.data();
  std::vector<Field> renamed;
  if (unnamed && !in_order) renamed = cloud.fields;
  for (std::size_t c = 0; c < renamed.size(); ++c) renamed[c].name = names[c];

  BoundFields bound;
  const std::size_t count = spec.fields.size();
  for (std::size_t f = 0; f < count; ++f) {
    const std::string& name = spec.fields[f];
    const std::optional<Field> field =
        in_order && f < names.size()
            ? cloud.fields[f]
            : find_field(spec, renamed.empty() ? cloud.fields : renamed, name);
    fields.push_back(bind_field(spec, cloud, name, field));
    if (name == time_lag && spec.time_field != name && field && field->name != name) {
      bound.renamed_lag = fields.back();
    }
  }
  const auto added = fields.end() - count;
  if (added != fields.begin() && std::equal(added, fields.end(), added - count)) {
    fields.erase(added, fields.end());
  }
  bound.first = fields.size() - count;
  return bound;
}

void find_fast_paths(Source& source, std::span<const FieldSource> fields) {
  const std::uint64_t strides =
      reinterpret_cast<std::uintptr_t>(source.data) | source.point_step | source.row_padding;
  source.aligned = std::ranges::all_of(fields, [&](const FieldSource& field) {
    return !is_read(field) || ((strides | field.offset) & (size_of(field.type) - 1)) == 0;
  });
  source.wide = strides % 16 == 0;
  if (strides % 4 == 0) source.plain_fields = leading_fields(fields, ScalarType::float32);
}

bool has_shift(const ResolvedSpec& spec) { return spec.shift != std::array<double, 3>{}; }

Matrix make_matrix(const ResolvedSpec& spec, const Cloud& cloud) {
  constexpr Transform identity{1, 0, 0, 0, 0, 1, 0, 0, 0, 0, 1, 0};
  Matrix matrix{.min_range_after = spec.min_range_after_transform};
  std::memcpy(matrix.rows, cloud.transform.value_or(identity).data(), sizeof matrix.rows);
  for (std::size_t axis = 0; axis < 3; ++axis) {
    matrix.shift[axis] = has_shift(spec) ? static_cast<float>(spec.shift[axis]) + 0.0F : -0.0F;
  }
  return matrix;
}

/// Far from zero, binary32 is coarser than a cell. Points that come in it lose nothing more here.
void check_rounding(const ResolvedSpec& spec, const Cloud& cloud, const FieldSource* xyz) {
  for (std::size_t axis = 0; axis < (spec.clip_z ? 3 : 2); ++axis) {
    const bool exact = xyz[axis].type == ScalarType::float32 || size_of(xyz[axis].type) < 4;
    if (exact && !cloud.transform) continue;
    const auto far =
        static_cast<float>(std::max(std::abs(spec.range[axis]), std::abs(spec.range[axis + 3])));
    const float step = far - std::nextafter(far, 0.0F);
    if (step <= spec.voxel_size[axis] / 8) continue;
    refuse("the range reaches ", far, " in ", std::string(1, "xyz"[axis]),
           ", where float32 would round these points to steps of ", step, ", for cells of ",
           spec.voxel_size[axis], "; give a position near them as `origin` (--origin), ",
           "and the range relative to it");
  }
}

void add_cloud(Batch& batch, const ResolvedSpec& spec, const Cloud& cloud, Batch::Start& next) {
  // A default cloud, or a message that a driver never filled, is an empty cloud.
  if (cloud.fields.empty() && cloud.data.empty() && cloud.width == 0) return;
  check_fields(cloud);
  check_motion(cloud);
  const std::size_t extent = check_extent(cloud);
  const auto [first_field, renamed_lag] = bind_fields(spec, cloud, batch.fields);
  check_rounding(spec, cloud, &batch.fields[first_field]);
  if (batch.sources.empty()) batch.device = cloud.device;
  if (cloud.size() == 0) return;
  if (cloud.device != *batch.device) {
    refuse("the points are on ", cloud.device.name(), ", but earlier ones on ",
           batch.device->name());
  }

  const auto lag_scale = spec.scale.find(std::string(time_lag));
  const bool padded = cloud.height > 1 && cloud.row_step != 0;
  Source source{
      .data = cloud.data.data(),
      .live_points = cloud.live_points,
      .row_padding = padded ? cloud.row_step - cloud.width * cloud.point_step : 0,
      .point_step = static_cast<std::uint32_t>(cloud.point_step),
      .width = static_cast<std::uint32_t>(cloud.width),
      .points = static_cast<std::uint32_t>(cloud.size()),
      .first_point = next.point,
      .frame = static_cast<std::uint32_t>(batch.starts.size() - 1),
      .first_field = first_field,
      .transform = Source::no_transform,
      .time_lag = static_cast<float>(cloud.time_lag *
                                     (lag_scale == spec.scale.end() ? 1 : lag_scale->second)),
      .min_range = static_cast<float>(
          std::max(spec.min_range, cloud.time_lag == 0 ? 0 : spec.sweep_min_range)),
  };
  find_fast_paths(source, std::span(batch.fields).subspan(first_field, spec.fields.size()));
  if (cloud.transform || has_shift(spec)) {
    source.transform = batch.transforms.size();
    batch.transforms.push_back(make_matrix(spec, cloud));
  }
  if (renamed_lag && cloud.time_lag != 0) {
    refuse("the cloud has a time lag of ", cloud.time_lag, " and also the spec's time_field, ",
           quote(spec.time_field), ". Set time_field to time_lag to use the cloud's lag, or name ",
           "the field time_lag if it holds each point's whole age");
  }
  if (renamed_lag && cloud.device.is_cuda()) {
    batch.unchecked_lags.push_back({next.source, *renamed_lag});
  } else if (renamed_lag) {
    std::array<float, lag_samples> samples{};
    for (std::uint32_t s = 0; s < lag_samples; ++s)
      samples[s] = sample_lag(source, *renamed_lag, s);
    check_lags(spec, samples);
  }
  batch.sources.push_back(source);
  batch.extents.push_back(extent);
  batch.has_live_points |= cloud.live_points != nullptr;

  ++next.source;
  next.point += source.points;
  if (next.point - batch.starts.back().point > limits::points_per_frame) {
    refuse("the frame has more points than the limit of ", limits::points_per_frame);
  }
  if (next.point > limits::points_per_call) {
    refuse("the batch has more points than the limit of ", limits::points_per_call);
  }
}

}  // namespace

void check_lags(const ResolvedSpec& spec, std::span<const float> samples) {
  constexpr float longest_lag_s = 1000;
  for (const float lag : samples) {
    if (std::isfinite(lag) && std::abs(lag) > longest_lag_s) {
      refuse_stamps(spec, concat("holds values like ", lag));
    }
  }
}

void check_lag_types(const ResolvedSpec& spec, const Batch& batch) {
  for (const Batch::Lags& lags : batch.unchecked_lags) {
    const ScalarType type = lags.field.type;
    if (size_of(type) == 8 || type == ScalarType::uint32) {
      refuse_stamps(spec, concat("has the type ", name_of(type)));
    }
  }
}

void Batch::bind(const ResolvedSpec& spec, std::span<const Frame> frames) {
  const DefaultFloatMode mode;
  sources.clear();
  fields.clear();
  transforms.clear();
  extents.clear();
  unchecked_lags.clear();
  starts.assign(1, {});
  device.reset();
  has_live_points = false;

  Start next{};
  for (std::size_t f = 0; f < frames.size(); ++f) {
    const std::vector<Cloud>& clouds = frames[f].clouds;
    if (clouds.size() > limits::clouds_per_frame) {
      refuse("frame ", f, " has ", clouds.size(), " clouds; the limit is ",
             limits::clouds_per_frame);
    }
    for (std::size_t c = 0; c < clouds.size(); ++c) {
      try {
        add_cloud(*this, spec, clouds[c], next);
      } catch (const InvalidArgument& error) {
        if (frames.size() == 1 && clouds.size() == 1) throw;
        refuse("frame ", f, ", cloud ", c, ": ", error.what());
      }
    }
    starts.push_back(next);
  }
}

}  // namespace pillarize
