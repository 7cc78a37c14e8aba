#pragma once

#include <string>

#include "pillarize/result.hpp"
#include "proto/pieces.hpp"
#include "support/random_job.hpp"

namespace pillarize::test {

inline wire::Bytes bytes_of(const std::string& text) { return std::as_bytes(std::span(text)); }

std::string joined(const wire::Pieces& pieces);

/// A serialized VoxelizeRequest.
std::string request_for(const Job& job, bool compact);

/// A serialized VoxelizeReply.
std::string reply_for(const Result& result, bool compact);

/// What a client makes of the reply to `job`. Throws Error.
Result read_reply(wire::Parts message, const Job& job);

}  // namespace pillarize::test
