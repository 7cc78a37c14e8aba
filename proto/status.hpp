#pragma once

#include <chrono>
#include <cstdint>
#include <string>

#include "pillarize/error.hpp"

namespace pillarize::wire {

using Clock = std::chrono::steady_clock;

/// The gRPC status codes that pillarize gives a meaning, with gRPC's numbers.
enum class Code : std::uint8_t {
  ok = 0,
  cancelled = 1,
  invalid_argument = 3,
  deadline_exceeded = 4,
  not_found = 5,
  resource_exhausted = 8,
  failed_precondition = 9,
  unimplemented = 12,
  internal = 13,
  unavailable = 14,
};

struct Status {
  Code code = Code::ok;
  std::string message{};

  [[nodiscard]] bool ok() const { return code == Code::ok; }
};

/// A bad request whose status is not INVALID_ARGUMENT.
class Refusal : public InvalidArgument {
 public:
  Refusal(Code status, const std::string& message) : InvalidArgument(message), code(status) {}

  Code code;
};

/// The status of the exception being handled. Its message is short enough for gRPC's trailers.
Status current_status();

/// Throws the exception that a server's status code stands for.
[[noreturn]] void raise(int code, const std::string& message);

}  // namespace pillarize::wire
