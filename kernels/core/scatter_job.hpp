#pragma once

#include <cstddef>
#include <cstdint>

#include "core/portable.hpp"

namespace pillarize {

/// A checked call of scatter().
struct ScatterJob {
  const std::byte* features;
  const std::int32_t* coords;
  std::byte* canvas;
  std::uint32_t rows;
  std::uint32_t channels;
  std::uint32_t value_bytes;
  std::uint32_t frames, height, width;
  bool channels_last;

  PILLARIZE_PORTABLE std::uint32_t frame_cells() const { return height * width; }
  PILLARIZE_PORTABLE std::uint32_t cells() const { return frames * frame_cells(); }

  /// The cell that a row's coords name, counted through all frames, or cells() if there is none.
  PILLARIZE_PORTABLE std::uint32_t cell(std::uint32_t frame, std::uint32_t z, std::uint32_t y,
                                        std::uint32_t x) const {
    const bool inside = frame < frames && z == 0 && y < height && x < width;
    return inside ? (frame * height + y) * width + x : cells();
  }
};

}  // namespace pillarize
