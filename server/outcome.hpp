#pragma once

#include <chrono>

#include "pillarize/result.hpp"
#include "proto/status.hpp"

namespace pillarize::server {

/// How a request ended.
struct Outcome {
  wire::Status status{};
  /// Its tensors' owners hold the request's place in the server's limits, until the last is
  /// dropped.
  Result result{};
  std::chrono::nanoseconds decode{};
  std::chrono::nanoseconds queue{};
  std::chrono::nanoseconds compute{};
};

}  // namespace pillarize::server
