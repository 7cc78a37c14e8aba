#pragma once

#include <cstddef>

#include "pillarize/scalar.hpp"

namespace pillarize::cli {

/// The number of any type at this address, which need not be aligned.
double load_number(const std::byte* at, ScalarType type);

/// The nearest binary16 value, ties to even, and infinity past the largest.
float round_to_half(float value);

}  // namespace pillarize::cli
