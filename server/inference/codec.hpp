#pragma once

#include <string>
#include <vector>

#include "proto/pieces.hpp"
#include "server/engine.hpp"
#include "server/inference/models.hpp"

namespace pillarize::server::oip {

/// What a request says of its reply.
struct Wanted {
  std::string model{};
  std::string id{};
  /// Places in result_tensors, in the order asked for. Empty for all that there are.
  std::vector<std::size_t> outputs{};
};

/// Reads a ModelInferRequest as a batch of one frame, and sets `wanted`. Throws InvalidArgument,
/// and whatever `staging` throws.
DecodedRequest decode(wire::Parts message, const Models& models, const Allocator& staging,
                      Wanted& wanted);

/// A ModelInferResponse. It borrows the tensors.
wire::Pieces encode(const Wanted& wanted, const Result& result);

}  // namespace pillarize::server::oip
