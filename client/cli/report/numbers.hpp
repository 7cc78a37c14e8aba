#pragma once

#include <cstddef>
#include <span>

#include "pillarize/scalar.hpp"

namespace pillarize::cli {

/// Fills `numbers` from values that lie `step` bytes apart, and need not be aligned.
void load_numbers(const std::byte* first, std::size_t step, ScalarType type,
                  std::span<double> numbers);

}  // namespace pillarize::cli
