#pragma once

#include <array>
#include <string>
#include <string_view>
#include <vector>

#include "proto/pieces.hpp"

namespace pillarize::test {

/// A decoder of untrusted bytes, with all that its callers go on to do with what it accepts.
struct Decoder {
  std::string_view name;
  /// Whether the input was accepted. A wrong result, or a wrong kind of failure, is thrown.
  bool (*run)(wire::Bytes input);
  /// Valid inputs.
  std::vector<std::string> (*seeds)();
};

/// "request", "reply" and "inference".
extern const std::array<Decoder, 3> decoders;

}  // namespace pillarize::test
