#pragma once

#include "cuda/launch.hpp"

// From a point's number to its values. Plain float32 fields are loaded on the spot. All else goes
// through the shared Reader, out of line, which keeps the usual path short.

namespace pillarize::cuda {

struct PointRef {
  const std::byte* address;
  std::uint32_t source;
  std::uint32_t direct_fields;
  float min_range;
  bool wide;
  /// False past the points in use, where nothing may be read.
  bool exists;
};

/// Finds a point among `count` sources, from `first` on.
__device__ __forceinline__ PointRef find_point(const Launch& launch, std::uint32_t point,
                                               std::uint32_t first, std::uint32_t count) {
  const auto search = [&](const std::byte* tables, std::uint32_t at, std::uint32_t left) {
    const auto* sources = reinterpret_cast<const Source*>(tables);
#pragma unroll 1
    for (; left > 1; left -= left / 2) {
      if (sources[at + left / 2].first_point <= point) at += left / 2;
    }
    const Source& source = sources[at];
    const std::uint32_t index = point - source.first_point;
    return PointRef{source.point(index), at,          source.direct_fields(),
                    source.min_range,    source.wide, index < source.used_points()};
  };
  // Apart, so that the launch's own tables are read as constants, and one cloud's for nothing.
  if (launch.tables.sources == 1) return search(launch.inline_tables, 0, 1);
  if (launch.tables.uploaded == nullptr) return search(launch.inline_tables, first, count);
  return search(launch.tables.uploaded, first, count);
}

__device__ __forceinline__ const std::byte* tables_of(const Launch& launch) {
  return launch.tables.uploaded != nullptr ? launch.tables.uploaded : launch.inline_tables;
}

__device__ __forceinline__ Reader reader_of(const Launch& launch, std::uint32_t source) {
  const std::byte* tables = tables_of(launch);
  return {reinterpret_cast<const Source*>(tables)[source],
          reinterpret_cast<const FieldSource*>(tables + launch.tables.fields_at),
          reinterpret_cast<const Matrix*>(tables + launch.tables.transforms_at)};
}

/// The fourth value is 1 if the point is too close, and 0 if not.
__device__ __noinline__ float4 convert_xyz(Reader reader, const std::byte* address) {
  bool too_close = false;
  const Point point = reader.xyz(address, too_close);
  return {point.x, point.y, point.z, too_close ? 1.0F : 0.0F};
}

__device__ __noinline__ float convert_field(Reader reader, const std::byte* address,
                                            std::uint32_t field) {
  return reader.field(address, field);
}

/// Coordinates that may still be on their way: nothing has to wait for them until they are used.
struct Coordinates {
  Point xyz;
  /// The point is too close if `is_close` says so of `xyz` and this.
  float min_range;
};

__device__ __forceinline__ float load_direct(const PointRef& at, std::uint32_t field) {
  return __ldg(reinterpret_cast<const float*>(at.address) + field);
}

__device__ __forceinline__ Coordinates read_xyz(const Launch& launch, const PointRef& at) {
  if (at.direct_fields >= 3) {
    return {{load_direct(at, 0), load_direct(at, 1), load_direct(at, 2)}, at.min_range};
  }
  const float4 read = convert_xyz(reader_of(launch, at.source), at.address);
  return {{read.x, read.y, read.z}, read.w != 0 ? INFINITY : 0};
}

/// Writes `count` fields, `stride` floats apart.
__device__ __forceinline__ void read_fields(const Launch& launch, const PointRef& at,
                                            std::uint32_t count, float* values,
                                            std::uint32_t stride) {
  if (count == 4 && at.direct_fields == 4 && at.wide) {
    const float4 all = __ldg(reinterpret_cast<const float4*>(at.address));
    values[0] = all.x, values[stride] = all.y, values[2 * stride] = all.z,
    values[3 * stride] = all.w;
    return;
  }
  const Point xyz = read_xyz(launch, at).xyz;
#pragma unroll 2
  for (std::uint32_t f = 3; f < count; ++f) {
    values[f * stride] = f < at.direct_fields
                             ? load_direct(at, f)
                             : convert_field(reader_of(launch, at.source), at.address, f);
  }
  values[0] = xyz.x, values[stride] = xyz.y, values[2 * stride] = xyz.z;
}

}  // namespace pillarize::cuda
