#pragma once

#include <cstddef>

#include "pillarize/memory.hpp"
#include "proto/cores.hpp"

namespace pillarize::sdk {

/// Memory for a result, which other threads fill with zeros while its request is on the wire.
/// Writing the padding takes longer than all else in restoring a compact reply.
class Blank {
 public:
  /// Whether a result of this size repays the threads, and this host has cores for them.
  static bool pays(std::size_t bytes);

  Blank(Allocator allocator, std::size_t bytes);

  /// At least that many bytes of zeros. Call it once.
  Block take(std::size_t bytes);

 private:
  Allocator allocator_;
  std::size_t bytes_;
  Block block_;
  wire::Spread clearing_;
};

}  // namespace pillarize::sdk
