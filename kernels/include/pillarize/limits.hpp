#pragma once

#include <cstdint>

/// The largest jobs that the library takes. Anything larger is refused before any work.
namespace pillarize::limits {

inline constexpr std::int64_t fields = 128;
inline constexpr std::int64_t channels = 256;
inline constexpr std::int64_t encoder_layers = 3;
inline constexpr std::int64_t encoder_width = 256;
inline constexpr std::int64_t points_per_pillar = std::int64_t{1} << 16;
/// Past this, binary32 cannot tell neighbouring cells apart.
inline constexpr std::int64_t cells_per_axis = std::int64_t{1} << 24;
inline constexpr std::int64_t cells = std::int64_t{1} << 48;
inline constexpr std::int64_t clouds_per_frame = 4096;
inline constexpr std::int64_t points_per_frame = std::int64_t{1} << 27;
inline constexpr std::int64_t points_per_call = std::int64_t{1} << 30;
inline constexpr std::int64_t rows_per_call = (std::int64_t{1} << 31) - 1;
inline constexpr std::int64_t output_bytes = std::int64_t{1} << 40;

}  // namespace pillarize::limits
