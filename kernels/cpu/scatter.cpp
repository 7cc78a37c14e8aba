#include "cpu/scatter.hpp"

#include <algorithm>
#include <array>
#include <cstring>
#include <span>
#include <vector>

#include "cpu/vector.hpp"

namespace pillarize::cpu {
namespace {

/// Planes are written a band of cells at a time. One plane's part is put together in L1, and the
/// band's features stay in L2 from one plane to the next.
constexpr std::uint32_t band_cells = 4096;

struct Target {
  /// Within its band.
  std::uint32_t cell;
  std::uint32_t row;
};

using Targets = std::vector<Target>;

/// The rows in each band of each frame, in order.
std::vector<Targets> targets_by_band(const ScatterJob& job, std::size_t bands) {
  std::vector<Targets> targets(job.frames * bands);
  for (std::uint32_t row = 0; row < job.rows; ++row) {
    const std::uint32_t cell = job.cell_of(row);
    if (cell == job.cells()) continue;
    const std::uint32_t in_frame = cell % job.frame_cells();
    targets[cell / job.frame_cells() * bands + in_frame / band_cells].push_back(
        {in_frame % band_cells, row});
  }
  return targets;
}

template <typename Value>
void fill_planes(const ScatterJob& job) {
  const std::size_t channels = job.channels;
  const std::size_t plane_cells = job.frame_cells();
  const std::size_t bands = (plane_cells - 1) / band_cells + 1;
  const auto* features = reinterpret_cast<const Value*>(job.features);
  const std::vector<Targets> targets = targets_by_band(job, bands);
  for (std::size_t band = 0; band < targets.size(); ++band) {
    const std::size_t first = band % bands * band_cells;
    Value* to =
        reinterpret_cast<Value*>(job.canvas) + band / bands * channels * plane_cells + first;
    // Every plane has values in the same cells, so the zeros between them are written once.
    std::array<Value, band_cells> staged{};
    const auto used =
        std::span(staged).first(std::min<std::size_t>(band_cells, plane_cells - first));
    for (std::size_t channel = 0; channel < channels; ++channel, to += plane_cells) {
      for (const auto [cell, row] : targets[band])
        staged[cell] = features[row * channels + channel];
      copy_past_cache(std::as_bytes(used), reinterpret_cast<std::byte*>(to));
    }
  }
}

void fill_rows(const ScatterJob& job) {
  const std::size_t row_bytes = std::size_t{job.channels} * job.value_bytes;
  std::memset(job.canvas, 0, job.cells() * row_bytes);
  for (std::uint32_t row = 0; row < job.rows; ++row) {
    const std::uint32_t cell = job.cell_of(row);
    if (cell == job.cells()) continue;
    std::memcpy(job.canvas + cell * row_bytes, job.features + row * row_bytes, row_bytes);
  }
}

template <typename Value>
void gather_values(const ScatterJob& job) {
  std::vector<bool> taken(job.cells() + 1);
  for (std::uint32_t row = job.rows; row-- > 0;) {
    const std::uint32_t own = job.cell_of(row);
    const std::uint32_t cell = taken[own] ? job.cells() : own;
    taken[own] = true;
    for (std::uint32_t channel = 0; channel < job.channels; ++channel) {
      job.gather<Value>(row, cell, channel);
    }
  }
}

}  // namespace

void scatter(const ScatterJob& job) {
  if (job.channels_last) {
    fill_rows(job);
  } else if (job.value_bytes == 4) {
    fill_planes<std::uint32_t>(job);
  } else {
    fill_planes<std::uint16_t>(job);
  }
}

void gather(const ScatterJob& job) {
  job.value_bytes == 4 ? gather_values<std::uint32_t>(job) : gather_values<std::uint16_t>(job);
}

}  // namespace pillarize::cpu
