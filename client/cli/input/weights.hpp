#pragma once

#include <cstdint>

#include "options.hpp"
#include "pillarize/encoder.hpp"

namespace pillarize::cli {

/// The module that reads trained encoders.
struct Weights {
  static constexpr const char* name = "weights";

  /// Throws InvalidArgument.
  Encoder (*read)(const EncoderOptions& options);
  std::uint32_t (*checksum)(const Encoder& encoder);
};

}  // namespace pillarize::cli
