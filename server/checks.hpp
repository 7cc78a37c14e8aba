#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>

#include "pillarize/voxelizer.hpp"
#include "server/config.hpp"

namespace pillarize::server {

/// The limit's flag and setting, for messages: "--max-points=16000000".
std::string setting_of(const Limits& limits, std::int64_t Limits::* limit);

/// Throws ResourceExhausted, naming the limit, if `amount` of `what` is past it.
void check_limit(const Limits& limits, std::int64_t Limits::* limit, std::size_t amount,
                 std::string_view what);

/// Checks a batch against the library's rules and every limit on one request, and sizes its result.
/// It reads no point, so of the result it checks only the part whose size no point changes.
Capacity check_batch(const Limits& limits, const ResolvedSpec& spec, std::span<const Frame> frames,
                     const Outputs& outputs = {});

/// Checks the size of a result's dense form, once its stats are known.
void check_output(const Limits& limits, const ResolvedSpec& spec, const Outputs& outputs,
                  std::span<const Stats> stats);

/// The model's encoder, if it has one. Throws InvalidArgument for a canvas without one.
std::optional<Encoding> encoding_of(const Config& config, const std::string& model,
                                    bool canvas = false, bool channels_last = false);

inline Outputs outputs_for(const ResolvedSpec& spec, const std::optional<Encoding>& encoding) {
  return encoding ? outputs_of(spec, *encoding) : Outputs();
}

/// The columns that a model takes from a request that names none.
inline const std::vector<std::string>& input_columns(const ResolvedSpec& spec) {
  return spec.default_columns.empty() ? spec.fields : spec.default_columns;
}

std::size_t point_bytes(std::span<const Frame> frames);

}  // namespace pillarize::server
