#pragma once

#include <cuda_fp16.h>

#include "cuda/order.cuh"
#include "cuda/points.cuh"

namespace pillarize::cuda {

__device__ __forceinline__ __half to_half(float value) {
  return __float2half_rn(fabsf(value) > half_max ? copysignf(half_max, value) : value);
}

/// Writes one row of `voxels`, with a member of the team for each point. The whole warp takes part
/// in every call, even teams that have no row. `known_fields` is one of `kernel_fields`.
template <std::uint32_t known_fields>
class RowWriter {
 public:
  __device__ __forceinline__ RowWriter(const Launch& launch, const Team& team, const Pillar& pillar,
                                       std::byte* space)
      : launch_(launch),
        format_(launch.format),
        team_(team),
        pillar_(pillar),
        space_(space),
        row_(launch.voxels + static_cast<std::size_t>(pillar.row) * format_.row_bytes) {}

  /// `group` is this member's, if the pillar has no more than 32. A pillar of more than 32 points
  /// goes in chunks, and twice if its channels need the mean.
  __device__ __forceinline__ void write(Group group, const Cell& cell) const {
    const std::uint32_t kept = pillar_.kept;
    const bool has_slots = format_.rows == Rows::slots;
    auto& order = *reinterpret_cast<OrderSpace*>(space_);
    bool summing = format_.needs_mean;
    for (std::uint32_t done = 0, from = 0;;) {
      if (pillar_.groups > 32) {
        const Entry entry = launch_.entries[pillar_.slot];
        group = earliest_groups(launch_.groups + pillar_.segment, entry.groups,
                                max(from, ~entry.not_first) / 32, order);
      }
      const Pick pick = pick_point(team_, group, pillar_.groups, from, order);
      const std::uint32_t count = min(kept - done, team_.width);
      const bool is_last = done + count == kept;
      const bool writing = has_slots && (!summing || kept <= 32);

      float registers[known_fields + derived_planes];
      float* planes = known_fields != 0 ? registers : staged(0) + lane();
      const bool has_point = team_.member < count;
#pragma unroll
      for (std::uint32_t f = 0; f < fields(); ++f) planes[f * stride] = 0;
      if (has_point) {
        read_fields(launch_, find_point(launch_, pick.point, 0, launch_.tables.sources), fields(),
                    planes, stride);
      }
      if (writing && is_last && pillar_.row >= 0) pad(chunk_end(done));
      if (summing) add_to_means(planes, done, count);
      if (writing) write_slots(planes, has_point, cell, done);

      if (!is_last) {
        done += 32;
        from = __shfl_sync(all_lanes, pick.after, 31);
      } else if (has_slots && !writing) {
        summing = false;
        done = from = 0;
      } else {
        return;
      }
      __syncwarp();
    }
  }

 private:
  static constexpr std::uint32_t stride = known_fields != 0 ? 1 : EmitSpace::pitch;

  __device__ __forceinline__ std::uint32_t fields() const {
    return known_fields != 0 ? known_fields : format_.fields;
  }

  __device__ __forceinline__ float* staged(std::uint32_t plane) const {
    return reinterpret_cast<float*>(space_) + plane * EmitSpace::pitch;
  }

  __device__ __forceinline__ float& mean(std::uint32_t field) const {
    return reinterpret_cast<float*>(space_ +
                                    launch_.emit_space.means)[field * 32 + team_.first_lane];
  }

  /// A member for each field adds the points one after another, as the contract demands. The zeros
  /// of members without a point change no sum, since a sum that starts at +0.0 is never -0.0.
  __device__ __forceinline__ void add_to_means(const float* planes, std::uint32_t done,
                                               std::uint32_t count) const {
    const std::uint32_t summed = format_.rows == Rows::mean ? fields() : 3;
    if constexpr (known_fields != 0) {
#pragma unroll
      for (std::uint32_t f = 0; f < known_fields; ++f) {
        if (f < summed) staged(f)[lane()] = planes[f];
      }
    }
    __syncwarp();
#pragma unroll 1
    for (std::uint32_t f = team_.member; count != 0 && f < summed; f += team_.width) {
      const float* values = staged(f) + team_.first_lane;
      float sum = done == 0 ? 0.0F : mean(f);
      if (team_.width < 4) {
        sum += values[0];
        if (count == 2) sum += values[1];
      } else {
#pragma unroll 2
        for (std::uint32_t slot = 0; slot < count; slot += 4) {
          const float4 four = *reinterpret_cast<const float4*>(values + slot);
          sum = (((sum + four.x) + four.y) + four.z) + four.w;
        }
      }
      const bool complete = done + count == pillar_.kept;
      if (complete) sum = mean_of(sum, pillar_.kept);
      if (!complete || format_.rows == Rows::slots) {
        mean(f) = sum;
      } else if (format_.half) {
        reinterpret_cast<__half*>(row_)[f] = to_half(sum);
      } else {
        reinterpret_cast<float*>(row_)[f] = sum;
      }
    }
    __syncwarp();
  }

  template <typename Value, typename Convert>
  __device__ __forceinline__ void stage_channels(const float* planes, Value* slot,
                                                 Convert convert) const {
    if constexpr (known_fields != 0) {
#pragma unroll
      for (std::uint32_t c = 0; c < known_fields + first_distance_plane; ++c) {
        if (c < format_.channels) slot[c] = convert(planes[c]);
      }
    } else {
#pragma unroll 4
      for (std::uint32_t c = 0; c < format_.channels; ++c)
        slot[c] = convert(planes[launch_.planes[c] * stride]);
    }
  }

  /// Slots are finished in shared memory, so that they reach the row in whole, wide words.
  __device__ __forceinline__ void write_slots(float* planes, bool has_point, const Cell& cell,
                                              std::uint32_t done) const {
    std::byte* to = row_ + done * format_.slot_bytes;
    const std::uint32_t bytes = pillar_.row < 0 ? 0 : chunk_end(done) - done * format_.slot_bytes;
    if (known_fields == 4 && !format_.decorated && !format_.half) {
      if (16 * team_.member < bytes)
        reinterpret_cast<float4*>(to)[team_.member] = {planes[0], planes[1], planes[2], planes[3]};
      return;
    }

    // Without a point, every derived plane is 0 - 0.
    const Point origin =
        has_point && format_.needs_mean ? Point{mean(0), mean(1), mean(2)} : Point{};
    derive({planes[0], planes[stride], planes[2 * stride]}, origin,
           has_point && format_.decorated ? launch_.grid.centre(cell) : Point{},
           known_fields == 0 && format_.needs_distances, planes + fields() * stride, stride);
    std::byte* finished = space_ + launch_.emit_space.slots;
    std::byte* ours = finished + lane() * format_.slot_bytes;
    if (format_.half) {
      stage_channels(planes, reinterpret_cast<__half*>(ours),
                     [](float value) { return to_half(value); });
    } else {
      stage_channels(planes, reinterpret_cast<float*>(ours), [](float value) { return value; });
    }
    __syncwarp();

    const std::byte* from = finished + team_.first_lane * format_.slot_bytes;
    for_each_word(0, bytes, [&]<typename Word>(Word word, std::uint32_t offset) {
      if (offset < team_.width * format_.slot_bytes)
        word = *reinterpret_cast<const Word*>(from + offset);
      *reinterpret_cast<Word*>(to + offset) = word;
    });
  }

  /// Where in the row the chunk that starts at this slot ends. It takes in some padding, so that
  /// no memory sector is written in two parts.
  __device__ __forceinline__ std::uint32_t chunk_end(std::uint32_t slot) const {
    const std::uint32_t step = 16 * team_.width;
    const std::uint32_t bytes = (team_.width * format_.slot_bytes + step - 1) & -step;
    return min(team_.width == 32 ? (slot + 32) * format_.slot_bytes : bytes, format_.row_bytes);
  }

  /// Zeros are the first to leave the cache, which keeps the points and the cell table in it.
  __device__ __forceinline__ void pad(std::uint32_t start) const {
    for_each_word(start, format_.row_bytes, [&]<typename Word>(Word zero, std::uint32_t offset) {
      __stcs(reinterpret_cast<Word*>(row_ + offset), zero);
    });
  }

  /// Shares out a range of bytes in the widest words that rows and chunks allow.
  template <typename Visit>
  __device__ __forceinline__ void for_each_word(std::uint32_t start, std::uint32_t end,
                                                Visit visit) const {
    with_widest_word(format_.row_bytes | team_.width * format_.slot_bytes,
                     [&]<typename Word>(Word zero) {
                       constexpr std::uint32_t size = sizeof(Word);
#pragma unroll 1
                       for (std::uint32_t offset = start + team_.member * size; offset < end;
                            offset += team_.width * size) {
                         visit(zero, offset);
                       }
                     });
  }

  const Launch& launch_;
  const Format& format_;
  Team team_;
  Pillar pillar_;
  std::byte* space_;
  std::byte* row_;
};

}  // namespace pillarize::cuda
