#pragma once

#include <cstdint>
#include <span>

#include "core/grid.hpp"

namespace pillarize::test {

/// Counts, on the GPU, the bit patterns whose cell along `axis` is not the one that `edges` give.
std::uint64_t count_wrong_cells_on_gpu(const Grid& grid, std::size_t axis,
                                       std::span<const float> edges);

}  // namespace pillarize::test
