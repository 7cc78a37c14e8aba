#pragma once

#include <cuda_fp16.h>

#include "cuda/indices.cuh"

namespace pillarize::cuda {

/// Two finished values in float16, the first in the low half.
__device__ __forceinline__ std::uint32_t to_halves(float low, float high) {
#if __CUDA_ARCH__ >= 800 && CUDART_VERSION >= 12010
  std::uint32_t both_halves;
  asm("cvt.rn.satfinite.f16x2.f32 %0, %1, %2;" : "=r"(both_halves) : "f"(high), "f"(low));
  return both_halves;
#else
  const auto convert = [](float value) -> std::uint32_t {
    return __half_as_ushort(
        __float2half_rn(fabsf(value) > half_max ? copysignf(half_max, value) : value));
  };
  return convert(low) | convert(high) << 16U;
#endif
}

/// Stores a finished value as element `index` of a float32 or float16 array.
template <typename Index>
__device__ __forceinline__ void store_value(bool half, std::byte* array, Index index, float value) {
  if (half) {
    reinterpret_cast<std::uint16_t*>(array)[index] = to_halves(value, 0);
  } else {
    reinterpret_cast<float*>(array)[index] = value;
  }
}

/// Takes a warp through its share of a bucket's pillars, and writes their indices. Each lane holds
/// a pillar, and those of the lanes from first() to end() are *in hand*: their points fit a window
/// of shared memory. A pillar with more points is in hand alone, window by window, but the
/// points of a large one are left to the warps of the last blocks, which take a piece at a time.
/// The whole warp makes every call. `known` is the number of fields, or 0 for any format. Without
/// `pieces`, no pillar is large.
template <std::uint32_t known, bool pieces>
class PillarReader {
 public:
  __device__ __forceinline__ explicit PillarReader(const Launch& launch)
      : launch_(launch), frame_{launch}, space_(dynamic_shared(warp() * launch.space.bytes)) {
    const Bucket& bucket = frame_.bucket(blockIdx.x & (frame_.buckets() - 1));
    wait_for_earlier_work();
    let_next_kernel_start();
    bucket_ = bucket;
    if (launch.first_frame + frame_.index != 0) {
      launch_row_ = progress_before(launch).rows;
      first_row_ = launch_row_ + rows_before(launch, frame_.index);
    }
    if (takes_pieces())
      piece_ =
          (blockIdx.x - launch.pillar_blocks) % launch.piece_blocks * (blockDim.x / 32) + warp();
  }

  /// Gives each warp of the bucket as many pillars.
  __device__ __forceinline__ void share_by_pillars(std::uint32_t block_warps) {
    const std::uint32_t each = (bucket_.pillars >> launch_.share_bits) + 1;
    held_ = ((blockIdx.x >> launch_.bucket_bits) * block_warps + warp()) * each;
    last_ = min(held_ + each, bucket_.pillars);
  }

  /// Gives each block about as many points and pillars together. Half a warp searches for each
  /// bound.
  __device__ __forceinline__ void share_by_rows() {
    const std::uint32_t bound = ((blockIdx.x >> launch_.bucket_bits) + lane() / 16) *
                                (((bucket_.kept + bucket_.pillars) >> launch_.share_bits) + 1);
    std::uint32_t below = 0;
#pragma unroll 1
    for (std::uint32_t step = 1U << highest_bit(bucket_.pillars | 1) / 4 * 4; step > 0;
         step /= 16) {
      const std::uint32_t index = below + (lane() % 16 + 1) * step - 1;
      const bool is_below =
          index < bucket_.pillars && launch_.pillars[bucket_.base + index].start + index < bound;
      below += step * __popc(__ballot_sync(all_lanes, is_below) >> (lane() & 16) & 0xFFFFU);
    }
    held_ = __shfl_sync(all_lanes, below, 0);
    last_ = __shfl_sync(all_lanes, below, 16);
  }

  /// Takes the next pillars in hand, leaving room for `extra` more points of each, and loads their
  /// first window if it `loads`. False at the end.
  __device__ __forceinline__ bool next(std::uint32_t extra, bool loads) {
    if (end_ == 32) held_ += 32, end_ = 0;
    if (held_ + end_ >= last_ && !take_piece()) return false;
    const std::uint32_t index = held_ + lane();
    if (end_ == 0) {
      const Pillar* const ours = launch_.pillars + (bucket_.base + min(index, last_ - 1));
      pillar_ = *ours;
      stop_ = min(index + 1, last_) < bucket_.pillars ? ours[1].start : bucket_.kept;
    }
    const Marks marks(frame_, pillar_.first_point);
    first_ = end_;
    start_ = __shfl_sync(all_lanes, pillar_.start, first_);
    const bool fits =
        lane() <= first_ ||
        (index < last_ && lane() - first_ < launch_.space.pillars &&
         stop_ - start_ + extra * (lane() + 1 - first_) <= launch_.space.window + extra);
    end_ = __popc(__ballot_sync(all_lanes, fits));
    points_ = __shfl_sync(all_lanes, stop_, end_ - 1) - start_;
    window_start_ = ~0U;
    if (loads && first_point() < end_point()) load_window(first_point());
    if (first_ == 0) write_indices(marks.number());
    return true;
  }

 private:
  __device__ __forceinline__ bool take_piece() {
    if (!takes_pieces() || piece_ >= frame_.state().pieces) return false;
    const Piece piece = frame_.pieces()[piece_];
    piece_ += launch_.piece_blocks * (blockDim.x / 32);
    bucket_ = frame_.bucket(piece.bucket);
    held_ = piece.index, last_ = piece.index + 1, end_ = 0, first_point_ = piece.first;
    return true;
  }

  __device__ __forceinline__ void write_indices(std::uint32_t number) {
    const Format& format = launch_.format;
    const bool exists = held_ + lane() < last_, survives = number < format.max_pillars;
    row_ = exists && survives && first_row_ + number < launch_.row_limit
               ? static_cast<std::int32_t>(first_row_ + number)
               : -1;
    if (takes_pieces()) return;
    if (exists && !survives && launch_.stats != nullptr) {
      lost_ +=
          count() == format.max_points ? launch_.totals[bucket_.base + held_ + lane()] : count();
      lost_kept_ += count();
    }
    if (row_ >= 0 && launch_.writes_indices) {
      const Cell at = cell();
      reinterpret_cast<uint4*>(launch_.coords)[row_] = {launch_.first_frame + frame_.index, at.z,
                                                        at.y, at.x};
      launch_.num_points[row_] = count();
    }
  }

 public:
  /// Brings the window that starts at this point into shared memory, unless it is there.
  __device__ __forceinline__ void load_window(std::uint32_t start) {
    if (start == window_start_) return;
    window_start_ = start;
    __syncwarp();
    gather();
    __syncwarp();
  }

  /// The means of the lane's pillar, for `wanted` fields from `first` on.
  template <std::uint32_t wanted>
  __device__ __forceinline__ void find_means(std::uint32_t first, float (&means)[wanted]) {
    const std::uint32_t fields = known != 0 ? known : launch_.format.fields;
    if (is_large()) {
#pragma unroll
      for (std::uint32_t f = 0; f < wanted; ++f)
        means[f] = first + f < fields ? large().values()[first + f] : 0;
      return;
    }
#pragma unroll
    for (float& sum : means) sum = 0;
#pragma unroll 1
    for (std::uint32_t start = 0; start < points_; start += launch_.space.window) {
      load_window(start);
      const float* point = values() + start_in_window() * fields + first;
#pragma unroll 4
      for (std::uint32_t left = count_in_window(); left > 0; --left, point += fields) {
        float loaded[known != 0 ? known : wanted];
        read(point, fields - first, loaded);
#pragma unroll
        for (std::uint32_t f = 0; f < wanted; ++f) means[f] += loaded[f];
      }
    }
#pragma unroll
    for (float& sum : means) sum = mean_of(is_in_hand() ? sum : 1, count());
  }

  /// What write_channels() needs first.
  __device__ __forceinline__ void find_xyz_means() {
    if (launch_.format.needs_mean) find_means(0, mean_);
  }

  /// Writes the channels of the window's points to shared memory, `pitch` bytes apart. Those of the
  /// lane's pillar start `offset` bytes after where they would be if no pillar left a gap.
  __device__ __forceinline__ void write_channels(bool half, std::uint32_t offset,
                                                 std::uint32_t pitch) const {
    const Format& format = launch_.format;
    const Point our_centre = launch_.grid.centre(cell());
#pragma unroll 1
    for (std::uint32_t i = lane(); i - lane() < window_points(); i += 32) {
      const std::uint32_t owner = i < window_points() ? owners()[i] - held_ : 0;
      const auto theirs = [&](auto value) { return __shfl_sync(all_lanes, value, owner); };
      const Point mean{theirs(mean_[0]), theirs(mean_[1]), theirs(mean_[2])};
      const Point centre{theirs(our_centre.x), theirs(our_centre.y), theirs(our_centre.z)};
      std::byte* const slot = slots() + theirs(offset) + i * pitch;
      if (i >= window_points()) continue;
      if constexpr (known != 0) {
        float planes[known + derived_planes];
        read(values() + i * known, known, planes);
        derive({planes[0], planes[1], planes[2]}, mean, centre, false, planes + known, 1);
        store_planes<known + first_distance_plane>(half, planes, slot);
      } else {
        const float* const point = values() + i * format.fields;
        float* const derived = reinterpret_cast<float*>(space_ + launch_.space.derived) + lane();
        derive({point[0], point[1], point[2]}, mean, centre, format.needs_distances, derived, 32);
#pragma unroll 2
        for (std::uint32_t c = 0; c < format.channels; ++c) {
          const std::uint32_t plane = launch_.planes[c];
          store_value(half, slot, c,
                      plane < format.fields ? point[plane] : derived[32 * (plane - format.fields)]);
        }
      }
    }
    __syncwarp();
  }

  /// Writes what concerns the whole frame. The whole block calls it.
  __device__ __forceinline__ void finish() const {
    if (!launch_.finishes) return;
    const Format& format = launch_.format;
    const std::uint32_t found = frame_.state().found;
    const std::uint32_t used = first_row_ + min(found, format.max_pillars);
    const std::uint32_t end = format.fixed_shape ? first_row_ + format.max_pillars : used;
    const bool is_last_warp = blockIdx.x == gridDim.x - 1 && threadIdx.x + 32 >= blockDim.x;
    if (is_last_warp && frame_.index == launch_.frames - 1 && lane() == 0)
      launch_.after->rows = end;
    if (launch_.stats != nullptr &&
        (found > format.max_pillars ? report_losses(launch_, lost_, lost_kept_) : is_last_warp))
      write_stats(launch_);
    if (format.point_map && blockIdx.x >= launch_.pillar_blocks)
      complete_point_map(launch_, first_row_);
    if (format.fixed_shape) fill_unused_rows(launch_, used, end);
  }

  __device__ __forceinline__ std::uint32_t first() const { return first_; }
  __device__ __forceinline__ std::uint32_t end() const { return end_; }
  __device__ __forceinline__ std::uint32_t points() const { return points_; }
  __device__ __forceinline__ bool is_large() const { return pieces && points_ > piece_points; }
  __device__ __forceinline__ LargePillar& large() const {
    return large_pillar(launch_, bucket_.base + start_);
  }
  __device__ __forceinline__ bool takes_pieces() const {
    return pieces && both(launch_.piece_blocks != 0, blockIdx.x >= launch_.pillar_blocks);
  }
  /// Those of the points in hand that are this warp's to consume.
  __device__ __forceinline__ std::uint32_t first_point() const { return pieces ? first_point_ : 0; }
  __device__ __forceinline__ std::uint32_t end_point() const {
    return takes_pieces() ? min(first_point_ + piece_points, points_) : is_large() ? 0 : points_;
  }
  __device__ __forceinline__ std::uint32_t window_points() const {
    return min(points_ - window_start_, launch_.space.window);
  }
  __device__ __forceinline__ std::uint32_t launch_row() const { return launch_row_; }
  __device__ __forceinline__ std::byte* slots() const { return space_ + launch_.space.slots; }

  // Of the lane's pillar.
  __device__ __forceinline__ bool is_in_hand() const { return lane() >= first_ && lane() < end_; }
  /// -1 if it is not written.
  __device__ __forceinline__ std::int32_t row() const { return row_; }
  __device__ __forceinline__ Cell cell() const { return launch_.grid.cell(pillar_.key); }
  __device__ __forceinline__ std::uint32_t count() const { return stop_ - pillar_.start; }
  __device__ __forceinline__ std::uint32_t start_in_window() const {
    return pillar_.start - start_;
  }
  __device__ __forceinline__ std::uint32_t count_in_window() const {
    return is_in_hand() ? min(count(), window_points()) : 0;
  }

 private:
  __device__ __forceinline__ float* values() const { return reinterpret_cast<float*>(space_); }
  __device__ __forceinline__ std::uint8_t* owners() const {
    return reinterpret_cast<std::uint8_t*>(space_ + launch_.space.owners);
  }

  /// Fills the start of `to` from a point that has `left` more fields.
  template <std::size_t count>
  static __device__ __forceinline__ void read(const float* point, std::uint32_t left,
                                              float (&to)[count]) {
    if constexpr (known == 4) {
      const float4 all = *reinterpret_cast<const float4*>(point);
      to[0] = all.x, to[1] = all.y, to[2] = all.z, to[3] = all.w;
    } else {
#pragma unroll
      for (std::uint32_t f = 0; f < (known != 0 ? known : count); ++f)
        to[f] = f < left ? point[f] : 0;
    }
  }

  template <std::uint32_t count>
  __device__ __forceinline__ void store_planes(bool half, const float* planes,
                                               std::byte* slot) const {
    const std::uint32_t channels = launch_.format.channels;
    if (half && channels % 2 == 0) {
#pragma unroll
      for (std::uint32_t c = 0; c + 1 < count; c += 2) {
        if (c < channels)
          reinterpret_cast<std::uint32_t*>(slot)[c / 2] = to_halves(planes[c], planes[c + 1]);
      }
    } else if (half) {
#pragma unroll
      for (std::uint32_t c = 0; c < count; ++c) {
        if (c < channels) store_value(true, slot, c, planes[c]);
      }
    } else {
#pragma unroll
      for (std::uint32_t c = 0; c < count; ++c) {
        if (c < channels) store_value(false, slot, c, planes[c]);
      }
    }
  }

  __device__ __forceinline__ void gather() const {
    const PlainPoints& plain = frame_.slice().plain;
    const std::uint32_t fields = known != 0 ? known : launch_.format.fields;
    const std::uint32_t count = window_points();
    const std::uint32_t* const order = launch_.order + (bucket_.base + start_ + window_start_);
    constexpr std::uint32_t point_mask = (1U << point_bits) - 1;
    if (known == 0 || plain.fields < 3) {
#pragma unroll 1
      for (std::uint32_t i = lane(); i < count; i += 32) {
        owners()[i] = order[i] >> point_bits;
        convert_point(launch_, order[i] & point_mask, values() + i * fields);
      }
    } else if constexpr (known != 0) {
      // Two points at a time, so that their loads overlap. The second may be the first again.
#pragma unroll 1
      for (std::uint32_t i = lane(); i < count; i += 64) {
        const std::uint32_t j = i + 32 < count ? i + 32 : i;
        const std::uint32_t first = order[i], second = order[j];
        const auto* const sources =
            reinterpret_cast<const FieldSource*>(launch_.tables + launch_.fields_at) +
            plain.first_field;
        owners()[i] = first >> point_bits, owners()[j] = second >> point_bits;
        if (known == 4 && plain.wide && plain.fields == 4) {
          const auto a = load_plain<float4>(plain, first & point_mask),
                     b = load_plain<float4>(plain, second & point_mask);
          reinterpret_cast<float4*>(values())[i] = a, reinterpret_cast<float4*>(values())[j] = b;
          continue;
        }
        float a[known], b[known];
#pragma unroll
        for (std::uint32_t f = 0; f < known; ++f) {
          if (f < 3 || f < plain.fields) {
            a[f] = load_plain<float>(plain, first & point_mask, f),
            b[f] = load_plain<float>(plain, second & point_mask, f);
          } else {
            const float2 two =
                convert_fields(sources[f], plain.time_lag, plain.aligned,
                               plain.point(first & point_mask), plain.point(second & point_mask));
            a[f] = two.x, b[f] = two.y;
          }
        }
#pragma unroll
        for (std::uint32_t f = 0; f < known; ++f)
          values()[i * known + f] = a[f], values()[j * known + f] = b[f];
      }
    }
  }

  const Launch& launch_;
  FrameView frame_;
  std::byte* space_;
  Bucket bucket_;
  /// The first rows of the frame and of the launch.
  std::uint32_t first_row_ = 0, launch_row_ = 0;
  /// In the bucket: the pillar that lane 0 holds, and the end of the warp's share.
  std::uint32_t held_ = 0, last_ = 0;
  /// The lanes whose pillars are in hand, and their points in `order`.
  std::uint32_t first_ = 0, end_ = 0, start_ = 0, points_ = 0;
  std::uint32_t window_start_ = 0;
  /// The next piece to take, and where the one in hand starts.
  std::uint32_t piece_ = 0, first_point_ = 0;

  // Of the lane's pillar.
  Pillar pillar_{};
  std::uint32_t stop_ = 0;
  std::int32_t row_ = -1;
  float mean_[3] = {};
  /// This lane's part of FrameState's counts.
  std::uint32_t lost_ = 0, lost_kept_ = 0;
};

}  // namespace pillarize::cuda
