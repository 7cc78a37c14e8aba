#include "cpu/scatter.hpp"

#include <algorithm>
#include <cstring>
#include <span>
#include <utility>
#include <vector>

namespace pillarize::cpu {
namespace {

struct Target {
  std::uint32_t cell;
  std::uint32_t row;
};

/// Each frame's rows, in order, with their cells in that frame.
std::vector<std::vector<Target>> targets_by_frame(const ScatterJob& job) {
  std::vector<std::vector<Target>> frames(job.frames);
  for (std::uint32_t row = 0; row < job.rows; ++row) {
    const std::int32_t* at = job.coords + std::size_t{4} * row;
    const std::uint32_t cell = job.cell(at[0], at[1], at[2], at[3]);
    if (cell == job.cells()) continue;
    frames[cell / job.frame_cells()].push_back({cell % job.frame_cells(), row});
  }
  return frames;
}

/// One plane at a time, so that the values land in the cache lines that were just zeroed.
template <typename Value>
void fill_planes(const ScatterJob& job, std::span<const Target> targets, std::byte* canvas) {
  const auto* features = reinterpret_cast<const Value*>(job.features);
  auto* plane = reinterpret_cast<Value*>(canvas);
  for (std::uint32_t channel = 0; channel < job.channels; ++channel, plane += job.frame_cells()) {
    std::memset(plane, 0, job.frame_cells() * sizeof(Value));
    for (const auto [cell, row] : targets) {
      plane[cell] = features[std::size_t{row} * job.channels + channel];
    }
  }
}

}  // namespace

void scatter(const ScatterJob& job) {
  const std::size_t row_bytes = std::size_t{job.channels} * job.value_bytes;
  const std::size_t frame_bytes = row_bytes * job.frame_cells();
  std::byte* canvas = job.canvas;
  for (const std::vector<Target>& targets : targets_by_frame(job)) {
    if (job.channels_last) {
      std::memset(canvas, 0, frame_bytes);
      for (const auto [cell, row] : targets) {
        std::memcpy(canvas + cell * row_bytes, job.features + row * row_bytes, row_bytes);
      }
    } else if (job.value_bytes == 4) {
      fill_planes<std::uint32_t>(job, targets, canvas);
    } else {
      fill_planes<std::uint16_t>(job, targets, canvas);
    }
    canvas += frame_bytes;
  }
}

}  // namespace pillarize::cpu
