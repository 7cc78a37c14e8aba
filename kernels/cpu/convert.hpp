#pragma once

#include <cstddef>
#include <cstdint>
#include <cstring>
#include <span>

#include "core/plan.hpp"
#include "core/source.hpp"

/// The CPU groups and emits only rows of plain float32 fields. Any other cloud is converted to such
/// rows, a chunk at a time, as it is grouped.
namespace pillarize::cpu {

inline std::uint32_t fields_read(const Format& format) {
  return format.rows == Rows::none && format.features == 0 ? 3 : format.fields;
}

/// Whether the cloud's first `fields` fields are such rows already, of at least 16 bytes.
inline bool is_plain(const Source& source, std::uint32_t fields) {
  return source.direct_fields() >= fields && source.row_padding == 0 && source.point_step >= 16;
}

/// Floats from one converted point to the next.
inline std::uint32_t converted_pitch(std::uint32_t fields) { return fields < 4 ? 4 : fields; }

/// The floats that these clouds become, counting only those that need converting.
inline std::size_t converted_floats(const Format& format, std::span<const Source> sources) {
  const std::uint32_t fields = fields_read(format);
  std::size_t points = 0;
  for (const Source& source : sources) points += is_plain(source, fields) ? 0 : source.points;
  return points * converted_pitch(fields);
}

/// Copies the first four floats of points that lie `step` bytes apart, to rows of `pitch` floats.
inline void copy_four(const void* points, std::size_t step, std::size_t count, float* rows,
                      std::size_t pitch) {
  const auto* from = static_cast<const std::byte*>(points);
#pragma GCC unroll 4
  for (std::size_t i = 0; i < count; ++i) std::memcpy(rows + i * pitch, from + i * step, 16);
}

/// Converts at most `chunk_points` points. Closeness is judged along with a transform, so where
/// there is one, points that are too close get a NaN for x, and their number is returned.
std::uint32_t convert(const Reader& reader, std::uint32_t first, std::uint32_t count,
                      std::uint32_t fields, float* rows);

}  // namespace pillarize::cpu
