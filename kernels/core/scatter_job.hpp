#pragma once

#include <cstddef>
#include <cstdint>

#include "core/portable.hpp"

namespace pillarize {

/// A checked call of scatter() or gather_async().
struct ScatterJob {
  const std::byte* features;
  const std::int32_t* coords;
  std::byte* canvas;
  std::uint32_t rows;
  std::uint32_t channels;
  std::uint32_t value_bytes;
  std::uint32_t frames, height, width;
  bool channels_last;
  /// Where gathering writes its rows.
  std::byte* gathered = nullptr;

  PILLARIZE_PORTABLE std::uint32_t frame_cells() const { return height * width; }
  PILLARIZE_PORTABLE std::uint32_t cells() const { return frames * frame_cells(); }

  /// The cell that a row's coords name, counted through all frames, or cells() if there is none.
  PILLARIZE_PORTABLE std::uint32_t cell_of(std::uint32_t row) const {
    const auto* at = reinterpret_cast<const std::uint32_t*>(coords) + std::size_t{4} * row;
    const std::uint32_t frame = at[0], z = at[1], y = at[2], x = at[3];
    const bool inside = frame < frames && z == 0 && y < height && x < width;
    return inside ? (frame * height + y) * width + x : cells();
  }

  /// Gives a gathered row a cell's value in one channel, or 0 for the cell cells().
  template <typename Value>
  PILLARIZE_PORTABLE void gather(std::uint32_t row, std::uint32_t cell,
                                 std::uint32_t channel) const {
    const std::size_t from =
        channels_last ? std::size_t{cell} * channels + channel
                      : (std::size_t{cell / frame_cells()} * channels + channel) * frame_cells() +
                            cell % frame_cells();
    reinterpret_cast<Value*>(gathered)[std::size_t{row} * channels + channel] =
        cell == cells() ? 0 : reinterpret_cast<const Value*>(canvas)[from];
  }
};

}  // namespace pillarize
