#pragma once

#include <gtest/gtest.h>

#include <cstddef>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "pillarize/voxelizer.hpp"

namespace pillarize::test {

/// The bits of the nearest float16, with ties to even.
std::uint16_t to_half(double value);

/// The contract as one plain loop, which shares no arithmetic with the library.
Result reference(const Spec& spec, std::span<const Frame> frames,
                 const std::optional<Encoding>& encoding = {});

/// Compares host results byte for byte, but for the payload of NaNs, and names the first
/// difference.
testing::AssertionResult same(const Result& actual, const Result& expected);

/// The first 16 hex digits of a host tensor's SHA-256, as the golden tables give them.
std::string digest(const Tensor& tensor);

/// Seeded rows of `columns` values, in runs and clumps as in a real scan, about the KITTI grid.
std::vector<float> random_scan(std::size_t points, std::size_t columns, unsigned seed);

/// Seeded layers that take `channels` values a point, and have these numbers of outputs.
Encoder random_encoder(std::size_t channels, const std::vector<std::size_t>& widths, unsigned seed);

}  // namespace pillarize::test
