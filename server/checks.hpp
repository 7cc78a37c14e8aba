#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <string>
#include <string_view>

#include "pillarize/voxelizer.hpp"
#include "server/limits.hpp"

namespace pillarize::server {

/// The limit's flag and setting, for messages: "--max-points=16000000".
std::string setting_of(const Limits& limits, std::int64_t Limits::* limit);

/// Throws ResourceExhausted, naming the limit, if `amount` of `what` is past it.
void check_limit(const Limits& limits, std::int64_t Limits::* limit, std::size_t amount,
                 std::string_view what);

/// Checks a batch against the library's rules and every limit on one request, and sizes its result.
/// It reads no point, so of the result it checks only the part whose size no point changes.
Capacity check_batch(const Limits& limits, const ResolvedSpec& spec, std::span<const Frame> frames);

/// Checks the size of a result's dense form, once its stats are known.
void check_output(const Limits& limits, const ResolvedSpec& spec, std::span<const Stats> stats);

std::size_t point_bytes(std::span<const Frame> frames);

}  // namespace pillarize::server
