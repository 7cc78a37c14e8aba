#include "weights.hpp"

#include "pillarize/io/weights.hpp"

namespace pillarize::cli {
namespace {

Encoder read(const EncoderOptions& options) {
  return io::load_encoder(options.file, {.epsilon = options.epsilon, .prefix = options.prefix});
}

}  // namespace

extern "C" const Weights pillarize_module{read, io::checksum};

}  // namespace pillarize::cli
