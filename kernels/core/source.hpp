#pragma once

#include <cmath>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <span>

#include "core/grid.hpp"
#include "core/portable.hpp"
#include "pillarize/scalar.hpp"

namespace pillarize {

/// Where one of the spec's fields comes from, in one cloud.
struct FieldSource {
  enum class Mode : std::uint8_t { copy, scale, tanh, fill, time_lag };

  /// The scale, which comes before any tanh, or the fill value.
  double number;
  std::uint32_t offset;
  ScalarType type;
  Mode mode;

  bool operator==(const FieldSource&) const = default;
};

/// How many leading fields are values of `type`, side by side from the start of the point, that
/// need no scale.
inline std::uint32_t leading_fields(std::span<const FieldSource> fields, ScalarType type) {
  FieldSource next{0, 0, type, FieldSource::Mode::copy};
  std::uint32_t count = 0;
  for (; count < fields.size() && fields[count] == next; ++count) next.offset += size_of(type);
  return count;
}

PILLARIZE_PORTABLE bool is_close(float x, float y, float min_range) {
  return both(fabsf(x) < min_range, fabsf(y) < min_range);
}

/// A cloud's transform, and the spec's shift after it.
struct Matrix {
  double rows[3][4];
  /// Without a shift this is -0.0, the one addend that leaves every float as it is.
  float shift[3];
  bool min_range_after;

  PILLARIZE_PORTABLE Point apply(double x, double y, double z, float min_range,
                                 bool& too_close) const {
    const auto along = [&](const double* row) {
      return static_cast<float>(((row[0] * x + row[1] * y) + row[2] * z) + row[3]);
    };
    const Point moved{along(rows[0]), along(rows[1]), along(rows[2])};
    // Nothing is within a range of 0. Choosing the coordinates instead stops GCC's vectoriser.
    const float before = min_range_after ? 0 : min_range;
    too_close = is_close(static_cast<float>(x), static_cast<float>(y), before) !=
                is_close(moved.x, moved.y, min_range - before);
    return {moved.x + shift[0], moved.y + shift[1], moved.z + shift[2]};
  }
};

/// A checked cloud, bound to a spec's fields.
struct alignas(16) Source {
  static constexpr std::uint32_t no_transform = ~0U;

  const std::byte* data;
  const std::int32_t* live_points;
  /// Bytes between the end of a row and the start of the next.
  std::uint64_t row_padding;
  std::uint32_t point_step;
  std::uint32_t width;
  std::uint32_t points;
  /// The number of its first point, and of its frame, in the batch.
  std::uint32_t first_point;
  std::uint32_t frame;
  /// Indices into the batch's fields and transforms.
  std::uint32_t first_field;
  std::uint32_t transform;
  float time_lag;
  float min_range;
  /// How many leading fields are aligned float32 values, side by side from the start of the point,
  /// that need no scale. These are read directly.
  std::uint16_t plain_fields;
  /// Whether every field that is read lies at a multiple of its size.
  bool aligned;
  /// Whether every point starts at a multiple of 16 bytes.
  bool wide;

  /// How many leading fields are the same in the buffer as in the result.
  PILLARIZE_PORTABLE std::uint32_t direct_fields() const {
    return transform == no_transform ? plain_fields : 0;
  }

  PILLARIZE_PORTABLE const std::byte* point(std::uint32_t index) const {
    const std::byte* address = data + std::uint64_t{index} * point_step;
    return row_padding == 0 ? address : address + index / width * row_padding;
  }

  /// The points in use. `live_points` must be in memory that the caller can read.
  PILLARIZE_PORTABLE std::uint32_t used_points() const {
    if (live_points == nullptr) return points;
    const std::int32_t live = *live_points;
    return live < 0 ? 0 : static_cast<std::uint32_t>(live) < points ? live : points;
  }
};

template <typename T>
PILLARIZE_PORTABLE T load(const std::byte* address, [[maybe_unused]] bool aligned) {
#ifdef __CUDA_ARCH__
  if (aligned) return *reinterpret_cast<const T*>(address);
#endif
  T value;
  memcpy(&value, address, sizeof value);
  return value;
}

PILLARIZE_PORTABLE float widen_half(std::uint16_t half) {
  // Shifted into a float's places, a finite half is 2^112 too small, subnormals included.
  std::uint32_t bits = (half & 0x8000U) << 16U | (half & 0x7FFFU) << 13U;
  const bool finite = (half & 0x7C00U) != 0x7C00U;
  if (!finite) bits |= 0x7F800000U;
  float value = 0;
  memcpy(&value, &bits, sizeof value);
  return finite ? value * 0x1p112F : value;
}

/// A field's value as float or double, rounded at most once.
template <typename Real>
PILLARIZE_PORTABLE Real read_as(const std::byte* point, const FieldSource& field, bool aligned) {
  const std::byte* at = point + field.offset;
  if (field.type == ScalarType::float32) return load<float>(at, aligned);
  switch (field.type) {
    case ScalarType::int8:
      return load<std::int8_t>(at, aligned);
    case ScalarType::uint8:
      return load<std::uint8_t>(at, aligned);
    case ScalarType::int16:
      return load<std::int16_t>(at, aligned);
    case ScalarType::uint16:
      return load<std::uint16_t>(at, aligned);
    case ScalarType::int32:
      return static_cast<Real>(load<std::int32_t>(at, aligned));
    case ScalarType::uint32:
      return static_cast<Real>(load<std::uint32_t>(at, aligned));
    case ScalarType::int64:
      return static_cast<Real>(load<std::int64_t>(at, aligned));
    case ScalarType::uint64:
      return static_cast<Real>(load<std::uint64_t>(at, aligned));
    case ScalarType::float16:
      return widen_half(load<std::uint16_t>(at, aligned));
    default:
      return static_cast<Real>(load<double>(at, aligned));
  }
}

/// tanh from single IEEE operations, since each device's library rounds it differently. Lambert's
/// continued fraction gives tanh(x / 8) as p / q, and the doubling formula is applied three times.
PILLARIZE_PORTABLE float portable_tanh(float x) {
  // From 9.02 on, tanh rounds to 1. NaN fails the test, and stays NaN.
  const double y = (fabsf(x) > 10 ? copysignf(10, x) : x) * 0.125;
  const double s = y * y;
  double p = y * (((s + 378) * s + 17325) * s + 135135);
  double q = ((28 * s + 3150) * s + 62370) * s + 135135;
  const auto double_it = [&] {
    const double twice = 2 * p * q;
    q = p * p + q * q;
    p = twice;
  };
  // Not a loop, which would keep GCC from vectorising the caller's.
  double_it();
  double_it();
  double_it();
  return static_cast<float>(p / q);
}

/// One of the spec's fields, before any transform.
PILLARIZE_PORTABLE float read_field(const std::byte* point, const FieldSource& field,
                                    float time_lag, bool aligned) {
  switch (field.mode) {
    case FieldSource::Mode::time_lag:
      return time_lag;
    case FieldSource::Mode::fill:
      return static_cast<float>(field.number);
    case FieldSource::Mode::scale:
      return static_cast<float>(read_as<double>(point, field, aligned) * field.number);
    case FieldSource::Mode::tanh:
      return portable_tanh(
          static_cast<float>(read_as<double>(point, field, aligned) * field.number));
    default:
      return read_as<float>(point, field, aligned);
  }
}

/// Reads points as the contract defines them.
struct Reader {
  const Source& source;
  /// The batch's tables, which `source` indexes.
  const FieldSource* fields;
  const Matrix* transforms;

  PILLARIZE_PORTABLE const FieldSource& field_source(std::uint32_t index) const {
    return fields[source.first_field + index];
  }

  /// The coordinates on the grid, and whether the point is within `min_range`.
  PILLARIZE_PORTABLE Point xyz(const std::byte* point, bool& too_close) const {
    if (source.transform == Source::no_transform) {
      const Point p{coordinate<float>(point, 0), coordinate<float>(point, 1),
                    coordinate<float>(point, 2)};
      too_close = is_close(p.x, p.y, source.min_range);
      return p;
    }
    const auto x = coordinate<double>(point, 0);
    const auto y = coordinate<double>(point, 1);
    const auto z = coordinate<double>(point, 2);
    return transforms[source.transform].apply(x, y, z, source.min_range, too_close);
  }

  /// A field after x, y and z.
  PILLARIZE_PORTABLE float field(const std::byte* point, std::uint32_t index) const {
    if (index < source.plain_fields) return load<float>(point + 4 * index, true);
    return read_field(point, field_source(index), source.time_lag, source.aligned);
  }

 private:
  template <typename Real>
  PILLARIZE_PORTABLE Real coordinate(const std::byte* point, std::uint32_t axis) const {
    if (source.plain_fields >= 3) return load<float>(point + 4 * axis, true);
    return read_as<Real>(point, field_source(axis), source.aligned);
  }
};

}  // namespace pillarize
