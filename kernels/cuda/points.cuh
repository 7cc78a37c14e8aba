#pragma once

#include "cuda/launch.hpp"
#include "cuda/warp.cuh"

// From a point's number to its values. Plain float32 fields are loaded on the spot. All else goes
// through the shared Reader, out of line, which keeps the usual path short.

namespace pillarize::cuda {

/// The frame of a row of the grid.
struct FrameView {
  const Launch& launch;
  std::uint32_t index = blockIdx.y;

  __device__ __forceinline__ const FrameSlice& slice() const { return launch.slices[index]; }
  __device__ __forceinline__ std::uint32_t buckets() const { return launch.buckets_each; }
  __device__ __forceinline__ FrameState& state() const { return launch.states[index]; }

  __device__ __forceinline__ Bucket& bucket(std::uint32_t number) const {
    return launch.buckets[(index << launch.bucket_bits) + number];
  }
  __device__ __forceinline__ std::uint32_t* offsets(std::uint32_t chunk) const {
    return launch.offsets + (slice().first_chunk + chunk) * (buckets() + 2);
  }
  __device__ __forceinline__ uint4* firsts() const {
    return launch.firsts + (slice().first_chunk << (launch.chunk_bits - 7));
  }
  __device__ __forceinline__ std::uint32_t* firsts_before() const {
    return launch.firsts_before + (slice().first_chunk << (launch.chunk_bits - 7));
  }
  __device__ __forceinline__ std::uint32_t& word_of_firsts(std::uint32_t point) const {
    return reinterpret_cast<std::uint32_t*>(firsts())[point / 32];
  }

  /// A large pillar has fewer than two pieces for each `piece_points` of its points.
  __device__ __forceinline__ Piece* pieces() const {
    return launch.pieces + slice().first_point / piece_points * 2;
  }

  __device__ __forceinline__ const Source* first_source(const std::byte* tables) const {
    return reinterpret_cast<const Source*>(tables) + slice().first_source;
  }

  /// The frame must have a source.
  __device__ __forceinline__ const Source& source_of(const std::byte* tables,
                                                     std::uint32_t point) const {
    const Source* source = first_source(tables);
#pragma unroll 1
    for (std::uint32_t left = slice().sources; left > 1; left -= left / 2) {
      if (source[left / 2].first_point <= point) source += left / 2;
    }
    return *source;
  }

  __device__ __forceinline__ Reader reader(const std::byte* tables, const Source& source) const {
    return {source, reinterpret_cast<const FieldSource*>(tables + launch.fields_at),
            reinterpret_cast<const Matrix*>(tables + launch.transforms_at)};
  }
};

/// The one whose points start at this entry of `order`.
__device__ __forceinline__ LargePillar& large_pillar(const Launch& launch, std::uint32_t start) {
  return *reinterpret_cast<LargePillar*>(launch.large_pillars +
                                         start / piece_points *
                                             (sizeof(LargePillar) + 4 * launch.large_values));
}

/// Until the point map is completed, the last point of a run has there its pillar's first point,
/// and the others have this. It also turns such an entry back into the lane.
__device__ __forceinline__ std::int32_t same_as_lane(std::int32_t lane) { return -2 - lane; }

/// Not __ldg, which the compiler may move ahead of wait_for_earlier_work().
template <typename T>
__device__ __forceinline__ T load_plain(const PlainPoints& plain, std::uint32_t point,
                                        std::uint32_t field = 0) {
  return __ldca(reinterpret_cast<const T*>(plain.point(point) + 4 * field));
}

/// The fourth value is the range within which the point is too close: infinite, or 0.
inline __device__ __noinline__ float4 convert_xyz(Reader reader, const std::byte* address) {
  bool too_close = false;
  const Point point = reader.xyz(address, too_close);
  return {point.x, point.y, point.z, too_close ? INFINITY : 0.0F};
}

/// One field of two points.
inline __device__ __noinline__ float2 convert_fields(FieldSource field, float time_lag,
                                                     bool aligned, const std::byte* first,
                                                     const std::byte* second) {
  return {read_field(first, field, time_lag, aligned),
          read_field(second, field, time_lag, aligned)};
}

/// Calls `take(field, value)` for the first `fields` of a point of this block's frame.
template <typename Take>
__device__ __forceinline__ void read_fields(const Launch& launch, std::uint32_t point,
                                            std::uint32_t fields, Take take) {
  const FrameView frame{launch};
  const Source& source = frame.source_of(launch.tables, point);
  const Reader reader = frame.reader(launch.tables, source);
  const std::byte* address = source.point(point - source.first_point);
  // Its load is under way while the coordinates are.
  const float fourth = fields > 3 ? reader.field(address, 3) : 0;
  bool too_close = false;
  const Point xyz = reader.xyz(address, too_close);
  take(0, xyz.x), take(1, xyz.y), take(2, xyz.z);
#pragma unroll 1
  for (std::uint32_t f = 3; f < fields; ++f) take(f, f == 3 ? fourth : reader.field(address, f));
}

inline __device__ __noinline__ void convert_point(const Launch& launch, std::uint32_t point,
                                                  float* values) {
  read_fields(launch, point, launch.format.fields,
              [&](std::uint32_t field, float value) { values[field] = value; });
}

}  // namespace pillarize::cuda
