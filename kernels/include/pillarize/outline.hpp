#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include "pillarize/encoder.hpp"
#include "pillarize/result.hpp"
#include "pillarize/spec.hpp"

// The names, types and shapes of a result's tensors.

namespace pillarize {

/// What decides a result's tensors, beside its spec.
struct Outputs {
  /// The width of an encoder's `features`, or 0 without one.
  std::int64_t features = 0;
  bool canvas = false;
  bool channels_last = false;
  /// The form that CallOptions::compact gives, which has no canvas.
  bool compact = false;
};

/// Throws InvalidArgument if the encoder does not fit the spec.
Outputs outputs_of(const ResolvedSpec& spec, const Encoding& encoding);

/// What the shapes of a result that is not compact say.
Outputs outputs_of(const Result& result);

/// The counts that decide the size of each tensor. One that is not known is -1.
struct Extent {
  std::int64_t frames = -1;
  std::int64_t points = -1;
  /// Rows of `coords`.
  std::int64_t rows = -1;
  std::int64_t kept = -1;
};

/// Gives the tensors of `result` their types and shapes, and sets its grid size. No data is moved.
/// Throws InvalidArgument if the spec cannot give these outputs.
void set_outline(Result& result, const ResolvedSpec& spec, const Outputs& outputs,
                 const Extent& extent);

/// A result that has only types and shapes.
Result outline(const ResolvedSpec& spec, const Outputs& outputs = {}, const Extent& extent = {});

/// The extent of a result with these stats. Throws InvalidArgument if no result can have them.
Extent extent_of(const ResolvedSpec& spec, const Outputs& outputs, std::span<const Stats> stats);

/// Throws InvalidArgument unless a result from outside is safe to use: its types and shapes follow
/// from its spec and stats, and if it is in host memory, its counts and indices are in bounds.
void check_result(const Result& result, const ResolvedSpec& spec, const Outputs& outputs = {});

/// The bytes of each tensor, in the order of `result_tensors`.
using TensorBytes = std::array<std::span<const std::byte>, result_tensors.size()>;

/// The checked result that these bytes are, in place. It has no owners.
Result view_result(const TensorBytes& tensors, std::vector<Stats> stats, const ResolvedSpec& spec,
                   const Outputs& outputs = {}, Device device = {});

}  // namespace pillarize
