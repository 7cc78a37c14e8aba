#pragma once

#include <cuda_fp16.h>

#include "cuda/block.cuh"
#include "cuda/order.cuh"

// Step 4. A team of lanes as wide as the pillar needs takes each one, with a lane for each point.

namespace pillarize::cuda {

__device__ __forceinline__ __half to_half(float value) {
  return __float2half_rn(fabsf(value) > half_max ? copysignf(half_max, value) : value);
}

/// One pillar in the hands of its team.
class Row {
 public:
  __device__ __forceinline__ Row(const Context& context, const Team& team, const Pillar& pillar,
                                 std::byte* space)
      : context_(context),
        launch_(context.launch),
        format_(launch_.format),
        team_(team),
        pillar_(pillar),
        space_(space) {}

  /// The whole warp calls this, with a slot of ~0 for teams that have no pillar.
  __device__ __forceinline__ void emit() {
    const bool has_cell = pillar_.slot != ~0U;
    const bool has_row = pillar_.row >= 0;
    const Entry entry = has_row ? launch_.entries[pillar_.slot] : Entry{};
    const std::uint64_t key =
        has_row && launch_.keys != nullptr ? launch_.keys[pillar_.slot] - 1 : pillar_.slot;
    if (has_row && format_.rows == Rows::slots && team_.width < 32) pad(team_.width);
    kept_ = min(entry.points, format_.max_points);
    cell_ = launch_.grid.cell(key);
    if (format_.rows != Rows::none) write_voxels(~entry.not_first);

    __syncwarp();
    if (team_.member != 0 || !has_cell) return;
    launch_.entries[pillar_.slot] = {};
    if (launch_.keys != nullptr) launch_.keys[pillar_.slot] = 0;
    if (!has_row) return;
    const std::uint32_t frame = launch_.first_frame + (key >> launch_.grid.key_bits);
    reinterpret_cast<uint4*>(launch_.coords)[pillar_.row] = {frame, cell_.z, cell_.y, cell_.x};
    launch_.num_points[pillar_.row] = kept_;
  }

 private:
  /// A pillar of more than 32 points goes in chunks, and twice if its channels need the mean.
  __device__ __forceinline__ void write_voxels(std::uint32_t first_point) {
    const bool has_slots = format_.rows == Rows::slots;
    const std::uint32_t groups = pillar_.row >= 0 ? pillar_.groups : 0;
    std::uint32_t from = 0;
    if (groups > 32) from = first_point;
    bool summing = format_.needs_mean;
    for (std::uint32_t done = 0;;) {
      const std::uint32_t point = next_points(team_, launch_.groups + pillar_.segment, groups, from,
                                              *reinterpret_cast<OrderSpace*>(space_));
      const std::uint32_t count = min(kept_ - done, team_.width);
      const bool is_last = done + count == kept_;
      const Point xyz = read(point, team_.member < count);
      if (summing) add_to_means(done, count);
      if (has_slots && (!summing || kept_ <= 32)) {
        if (team_.width == 32 && is_last && pillar_.row >= 0) pad(done + 32);
        write_slots(xyz, done, count);
      }
      if (!is_last) {
        done += 32;
        from = __shfl_sync(all_lanes, point, 31) + 1;
      } else if (has_slots && summing && kept_ > 32) {
        summing = false;
        done = 0;
        from = first_point;
      } else {
        return;
      }
      __syncwarp();
    }
  }

  __device__ __forceinline__ float* planes(std::uint32_t of_lane) const {
    return reinterpret_cast<float*>(space_) + of_lane * launch_.emit_space.plane_floats;
  }

  __device__ __forceinline__ std::uint32_t summed_fields() const {
    return format_.rows == Rows::mean ? format_.fields : 3;
  }

  __device__ __forceinline__ float* means() const {
    return reinterpret_cast<float*>(space_ + launch_.emit_space.means) +
           team_.first_lane * summed_fields();
  }

  __device__ __forceinline__ std::byte* row() const {
    return launch_.voxels + static_cast<std::size_t>(pillar_.row) * format_.row_bytes;
  }

  /// Puts the point's fields in this lane's planes, or zeros if it has none.
  __device__ __forceinline__ Point read(std::uint32_t point, bool has_point) const {
    Point xyz{};
    if (has_point) {
      const Source source = context_.source_of(point);
      xyz = context_.reader(source).read(point - source.first_point, format_.fields, planes(lane()),
                                         1);
    } else {
#pragma unroll 1
      for (std::uint32_t f = 0; f < format_.fields; ++f) planes(lane())[f] = 0;
    }
    __syncwarp();
    return xyz;
  }

  /// A lane for each field adds the points one after another, as the contract demands.
  __device__ __forceinline__ void add_to_means(std::uint32_t done, std::uint32_t count) const {
    const std::uint32_t pitch = launch_.emit_space.plane_floats;
#pragma unroll 1
    for (std::uint32_t f = team_.member; count != 0 && f < summed_fields(); f += team_.width) {
      const float* values = planes(team_.first_lane) + f;
      float sum = done == 0 ? 0.0F : means()[f];
#pragma unroll 4
      for (std::uint32_t slot = 0; slot < count; ++slot) sum += values[slot * pitch];
      const bool complete = done + count == kept_;
      if (complete) sum = mean_of(sum, kept_);
      if (!complete || format_.rows == Rows::slots) {
        means()[f] = sum;
      } else if (format_.half) {
        reinterpret_cast<__half*>(row())[f] = to_half(sum);
      } else {
        reinterpret_cast<float*>(row())[f] = sum;
      }
    }
    __syncwarp();
  }

  __device__ __forceinline__ void write_channels(Point xyz, bool has_point, std::byte* slot) const {
    float* ours = planes(lane());
    if (has_point && format_.decorated) {
      const Point mean = format_.needs_mean ? *reinterpret_cast<const Point*>(means()) : Point{};
      derive(xyz, mean, launch_.grid.centre(cell_), format_.needs_distances, ours + format_.fields,
             1);
    }
    const auto value = [&](std::uint32_t c) { return has_point ? ours[launch_.planes[c]] : 0.0F; };
    if (format_.half) {
#pragma unroll 4
      for (std::uint32_t c = 0; c < format_.channels; ++c) {
        reinterpret_cast<__half*>(slot)[c] = to_half(value(c));
      }
    } else {
#pragma unroll 4
      for (std::uint32_t c = 0; c < format_.channels; ++c)
        reinterpret_cast<float*>(slot)[c] = value(c);
    }
    __syncwarp();
  }

  /// Slots are finished in shared memory, so that they reach the row in whole, wide words.
  __device__ __forceinline__ void write_slots(Point xyz, std::uint32_t done,
                                              std::uint32_t count) const {
    std::byte* slots = space_ + launch_.emit_space.slots + team_.first_lane * format_.slot_bytes;
    if (launch_.emit_space.slots != 0) {
      write_channels(xyz, team_.member < count, slots + team_.member * format_.slot_bytes);
    }
    if (pillar_.row < 0) return;
    std::byte* to = row() + done * format_.slot_bytes;
    const std::uint32_t bytes = min(team_.width, format_.max_points - done) * format_.slot_bytes;
    with_widest_word(alignment(), [&]<typename Word>(Word) {
#pragma unroll 1
      for (std::uint32_t i = team_.member; i < bytes / sizeof(Word); i += team_.width) {
        reinterpret_cast<Word*>(to)[i] = reinterpret_cast<const Word*>(slots)[i];
      }
    });
  }

  /// Zeroes the row from this slot on.
  __device__ __forceinline__ void pad(std::uint32_t slot) const {
    with_widest_word(alignment(), [&]<typename Word>(Word zero) {
      const std::uint32_t end = format_.row_bytes / sizeof(Word);
      const std::uint32_t start = slot * format_.slot_bytes / sizeof(Word);
      Word* words = reinterpret_cast<Word*>(row());
#pragma unroll 2
      for (std::uint32_t i = start + team_.member; i < end; i += team_.width) words[i] = zero;
    });
  }

  __device__ __forceinline__ std::uint32_t alignment() const {
    return format_.row_bytes | team_.width * format_.slot_bytes;
  }

  const Context& context_;
  const Launch& launch_;
  const Format& format_;
  Team team_;
  Pillar pillar_;
  std::byte* space_;
  std::uint32_t kept_ = 0;
  Cell cell_{};
};

/// What a warp does in one turn: as many pillars of one class as it has teams.
struct Turn {
  std::uint32_t size_class;
  Pillar pillar;
};

__device__ __forceinline__ Turn take_turn(const Context& context, std::uint32_t turn) {
  const Shared& shared = context.shared;
  const bool passed = lane() < size_classes - 1 && turn >= shared.turn_starts[lane() + 1];
  const std::uint32_t size_class = __popc(__ballot_sync(all_lanes, passed));
  const std::uint32_t index = shared.class_starts[size_class] +
                              ((turn - shared.turn_starts[size_class]) << size_class) +
                              (lane() >> (5 - size_class));
  const bool exists = index < shared.class_starts[size_class + 1];
  return {size_class, exists ? context.launch.pillars[index] : Pillar{-1, ~0U, 0, 0}};
}

__device__ __forceinline__ void emit_pillars(const Context& context, std::byte* block_space) {
  std::byte* space = block_space + warp() * context.launch.emit_space.bytes;
  // Wide teams have the longest turns. They come first, and are dealt to all blocks in turn.
  std::uint32_t turn = warp() * gridDim.x + blockIdx.x;
  Turn next = take_turn(context, turn);
  while (turn < context.shared.turn_starts[size_classes]) {
    const Turn now = next;
    turn += gridDim.x * warps();
    next = take_turn(context, turn);
    const std::uint32_t width = 32U >> now.size_class;
    Row(context, {width, lane() & (width - 1), lane() & -width}, now.pillar, space).emit();
    __syncwarp();
  }
}

}  // namespace pillarize::cuda
