#pragma once

#include "cuda/consumer.cuh"

// The consumer that writes `voxels`. Slots are finished in shared memory, so that a team of lanes
// can write each row in whole lines.

namespace pillarize::cuda {

/// The lane's pillar has `bytes` at `from` in shared memory. They go to `to`, followed by zeros up
/// to `length` bytes, which is 0 for a pillar that is not written.
template <typename Word, std::uint32_t team, typename Pillars>
__device__ __forceinline__ void write_rows(const Pillars& reader, std::byte* to, std::uint32_t from,
                                           std::uint32_t bytes, std::uint32_t length) {
  constexpr std::int32_t step = team * sizeof(Word), batch = 5;
  const std::uint32_t ours = lane() % team * sizeof(Word);
#pragma unroll 1
  for (std::uint32_t first = reader.first(); first < reader.end(); first += 32 / team) {
    const std::uint32_t pillar = first + lane() / team;
    const auto theirs = [&](auto value) { return __shfl_sync(all_lanes, value, pillar); };
    std::byte* row =
        reinterpret_cast<std::byte*>(theirs(reinterpret_cast<std::uint64_t>(to))) + ours;
    const std::byte* slot = reader.slots() + theirs(from) + ours;
    std::int32_t filled = theirs(bytes) - ours;
    std::int32_t left = theirs(length) - ours;
    if (pillar >= reader.end()) left = 0;
#pragma unroll 1
    for (; left > 0;
         left -= batch * step, filled -= batch * step, row += batch * step, slot += batch * step) {
      Word words[batch];
#pragma unroll
      for (std::int32_t j = 0; j < batch; ++j)
        words[j] = j * step < filled ? reinterpret_cast<const Word*>(slot)[j * team] : Word{};
#pragma unroll
      for (std::int32_t j = 0; j < batch; ++j) {
        if (j * step < left) __stcs(reinterpret_cast<Word*>(row) + j * team, words[j]);
      }
    }
  }
}

template <std::uint32_t known, bool pieces>
__device__ __forceinline__ void emit_slots(const Launch& launch,
                                           PillarReader<known, pieces>& reader) {
  const Format& format = launch.format;
  const std::uint32_t word = launch.word_bytes;
  reader.find_xyz_means();
  const std::int32_t row = reader.row();
#pragma unroll 1
  for (std::uint32_t start = reader.first_point(); start < reader.end_point();
       start += launch.space.window) {
    reader.load_window(start);
    const std::uint32_t bytes = reader.count_in_window() * format.slot_bytes;
    std::uint32_t from = reader.start_in_window() * format.slot_bytes;
    // Otherwise the fields are the slots already.
    if (launch.space.slots != 0) {
      // Each pillar starts a word, and its last ends in zeros.
      const std::uint32_t aligned = (from + (lane() - reader.first() + 1) * 16 - 1) & ~15U;
      if (bytes != 0)
        *reinterpret_cast<uint4*>(reader.slots() + aligned + ((bytes - 1) & ~15U)) = {};
      __syncwarp();
      reader.write_channels(format.half, aligned - from, format.slot_bytes);
      from = aligned;
    }

    const std::uint32_t done = start * format.slot_bytes;
    std::byte* to =
        launch.voxels + std::size_t{static_cast<std::uint32_t>(row)} * format.row_bytes + done;
    std::uint32_t length =
        start + launch.space.window < reader.points() ? bytes : format.row_bytes - done;
    if (format.rows == Rows::packed && row >= 0) {
      to = launch.voxels +
           std::size_t{launch.packed_starts[row - reader.launch_row()] + start} * format.slot_bytes;
      length = bytes;
    }
    if (row < 0) length = 0;
    if (word == 16 && format.row_bytes <= 160) {
      write_rows<uint4, 2>(reader, to, from, bytes, length);
    } else if (word == 16) {
      write_rows<uint4, 8>(reader, to, from, bytes, length);
    } else if (word == 4) {
      write_rows<std::uint32_t, 8>(reader, to, from, bytes, length);
    } else {
      write_rows<std::uint16_t, 16>(reader, to, from, bytes, length);
    }
  }
}

template <std::uint32_t known, bool pieces>
__device__ __forceinline__ void emit_means(const Launch& launch,
                                           PillarReader<known, pieces>& reader) {
  constexpr std::uint32_t each = known != 0 ? known : 4;
  const Format& format = launch.format;
  const std::int64_t row = reader.row();
#pragma unroll 1
  for (std::uint32_t first = 0; first < (known != 0 ? known : format.fields); first += each) {
    float means[each];
    reader.find_means(first, means);
    if (row < 0 || !reader.is_in_hand()) continue;
#pragma unroll
    for (std::uint32_t f = 0; f < each; ++f) {
      if (first + f < format.fields)
        store_value(format.half, launch.voxels, row * format.fields + first + f, means[f]);
    }
  }
}

template <std::uint32_t known, bool pieces>
__device__ __forceinline__ void emit_pillars(const Launch& launch) {
  PillarReader<known, pieces> reader(launch);
  reader.share_by_pillars(emit_warps);
  while (reader.next(0, launch.format.rows != Rows::none)) {
    if (launch.format.rows == Rows::mean) {
      emit_means(launch, reader);
    } else if (launch.format.rows != Rows::none) {
      emit_slots(launch, reader);
    }
  }
  reader.finish();
}

}  // namespace pillarize::cuda
