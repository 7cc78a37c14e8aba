#include "cpu/convert.hpp"

#include <algorithm>
#include <array>
#include <cstring>
#include <tuple>

#include "cpu/known.hpp"
#include "cpu/vector.hpp"

// Each loop takes one field of many points, with its type and mode as constants. The shared
// formulas then lose their branches, and the compiler vectorises them for each instruction set.
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/convert.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace pillarize::cpu::HWY_NAMESPACE {  // NOLINT(readability-identifier-naming)

using Mode = FieldSource::Mode;

/// Points that lie one step apart, and where their rows go.
struct Stretch {
  const std::byte* points;
  std::size_t step, count;
  float* rows;
  std::size_t pitch;
};

/// Sets `values`, `pitch` apart, to `read(point, field)`.
template <typename Real, typename Read>
HWY_INLINE void read_column(const Stretch& of, const FieldSource& field, Real* __restrict values,
                            std::size_t pitch, const Read read) {
  using enum ScalarType;
  with_known<float32, float64, float16, uint8, uint16>(field.type, [=](auto type) {
    const FieldSource known{field.number, field.offset, type, field.mode};
    for (std::size_t i = 0; i < of.count; ++i)
      values[i * pitch] = read(of.points + i * of.step, known);
  });
}

HWY_FLATTEN void convert_field(const Stretch& of, const FieldSource& field, float time_lag,
                               float* to) {
  with_known<Mode::copy, Mode::scale, Mode::time_lag>(field.mode, [&](auto mode) {
    read_column(of, field, to, of.pitch, [=](const std::byte* point, FieldSource known) {
      known.mode = mode;
      return read_field(point, known, time_lag, false);
    });
  });
}

/// tanh has a loop of its own, over values side by side, as only that is vectorised.
void convert_tanh(const Stretch of, FieldSource field, float* to) {
  std::array<float, chunk_points> values;
  field.mode = Mode::scale;
  convert_field({of.points, of.step, of.count, nullptr, 1}, field, 0, values.data());
  for (std::size_t i = 0; i < of.count; ++i) values[i] = portable_tanh(values[i]);
  for (std::size_t i = 0; i < of.count; ++i) to[i * of.pitch] = values[i];
}

/// Writes four floats of each row. `read(i)` gives a point's x, y and z, and the fourth float.
template <typename Read>
HWY_INLINE std::uint32_t transform(const Stretch of, const Reader& reader, const Read read) {
  const Matrix matrix = reader.transforms[reader.source.transform];
  const float min_range = reader.source.min_range;
  std::array<std::array<float, 4>, chunk_points> out;
  std::uint32_t close_points = 0;
  for (std::size_t i = 0; i < of.count; ++i) {
    const auto [x, y, z, fourth] = read(i);
    bool close = false;
    const Point moved = matrix.apply(x, y, z, min_range, close);
    close = both(close, is_finite(moved));
    out[i] = {close ? NAN : moved.x, moved.y, moved.z, fourth};
    close_points += close ? 1 : 0;
  }
  copy_four(out.data(), sizeof out[0], of.count, of.rows, of.pitch);
  return close_points;
}

HWY_FLATTEN std::uint32_t transform_packed(const Stretch& of, const void* points,
                                           const Reader& reader) {
  return transform(of, reader, [values = static_cast<const float*>(points)](std::size_t i) {
    return std::array{values[4 * i], values[4 * i + 1], values[4 * i + 2], values[4 * i + 3]};
  });
}

HWY_FLATTEN std::uint32_t transform_any(const Stretch& of, const Reader& reader) {
  std::array<std::array<double, chunk_points>, 3> in;
  for (std::uint32_t axis = 0; axis < 3; ++axis) {
    read_column(of, reader.field_source(axis), in[axis].data(), 1,
                [](const std::byte* point, const FieldSource& known) {
                  return read_as<double>(point, known, false);
                });
  }
  return transform(of, reader,
                   [&](std::size_t i) { return std::tuple(in[0][i], in[1][i], in[2][i], 0.0F); });
}

/// Widens the first four float16 values of each point, once they lie side by side.
HWY_FLATTEN void widen_four(const Stretch of, float* __restrict to) {
  std::array<std::uint16_t, std::size_t{4} * chunk_points> halves;
#pragma GCC unroll 4
  for (std::size_t i = 0; i < of.count; ++i)
    std::memcpy(&halves[4 * i], of.points + i * of.step, 8);
  for (std::size_t i = 0; i < 4 * of.count; ++i) to[i] = widen_half(halves[i]);
}

/// Writes four floats of each row, from points that start with x, y and z as floats.
std::uint32_t convert_four(const Stretch& of, const Reader& reader) {
  if (reader.source.transform == Source::no_transform) {
    copy_four(of.points, of.step, of.count, of.rows, of.pitch);
    return 0;
  }
  if (of.step == 16) return transform_packed(of, of.points, reader);
  std::array<float, std::size_t{4} * chunk_points> staged;
  copy_four(of.points, of.step, of.count, staged.data(), 4);
  return transform_packed(of, staged.data(), reader);
}

std::uint32_t convert_stretch(const Stretch of, const Reader& reader, std::uint32_t fields) {
  const Source& source = reader.source;
  std::uint32_t close_points = 0;
  std::uint32_t done = 0;
  if (source.plain_fields >= 3 && of.step >= 16) {
    close_points = convert_four(of, reader);
    done = std::min<std::uint32_t>(source.plain_fields, 4);
  } else if (const std::uint32_t halves =
                 leading_fields({&reader.field_source(0), fields}, ScalarType::float16);
             halves >= 3 && of.step >= 8) {
    std::array<float, std::size_t{4} * chunk_points> widened;
    widen_four(of, widened.data());
    const auto* points = reinterpret_cast<const std::byte*>(widened.data());
    close_points = convert_four({points, 16, of.count, of.rows, of.pitch}, reader);
    done = std::min(halves, 4U);
  } else if (source.transform != Source::no_transform) {
    close_points = transform_any(of, reader);
    done = 3;
  }
  for (std::uint32_t f = done; f < fields; ++f) {
    if (const FieldSource& field = reader.field_source(f); field.mode == Mode::tanh) {
      convert_tanh(of, field, of.rows + f);
    } else {
      convert_field(of, field, source.time_lag, of.rows + f);
    }
  }
  return close_points;
}

std::uint32_t convert_rows(const Reader& reader, std::uint32_t first, std::uint32_t count,
                           std::uint32_t fields, float* rows) {
  const Source& source = reader.source;
  const std::size_t pitch = converted_pitch(fields);
  std::uint32_t close_points = 0;
  for (std::uint32_t done = 0, length = 0; done < count; done += length) {
    const std::uint32_t at = first + done;
    length =
        std::min(count - done, source.row_padding == 0 ? count : source.width - at % source.width);
    close_points += convert_stretch(
        {source.point(at), source.point_step, length, rows + done * pitch, pitch}, reader, fields);
  }
  return close_points;
}

}  // namespace pillarize::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace pillarize::cpu {

HWY_EXPORT(convert_rows);  // NOLINT(readability-identifier-naming)

std::uint32_t convert(const Reader& reader, std::uint32_t first, std::uint32_t count,
                      std::uint32_t fields, float* rows) {
  return HWY_DYNAMIC_DISPATCH(convert_rows)(reader, first, count, fields, rows);
}

}  // namespace pillarize::cpu
#endif
