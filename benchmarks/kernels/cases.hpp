#pragma once

#include <optional>
#include <string>
#include <vector>

#include "pillarize/cloud.hpp"
#include "pillarize/encoder.hpp"
#include "pillarize/spec.hpp"

namespace pillarize::bench {

struct Case {
  std::string name;
  Spec spec;
  /// Batches in host memory, which the calls take in turn.
  std::vector<std::vector<Frame>> batches;
  /// Whether each frame is one packed float32 cloud, which is all that the peers take.
  bool suits_peers = true;
  std::optional<Encoding> encoding{};
};

/// Real scans from PILLARIZE_TEST_DATA, or generated ones of the same sizes without it.
std::vector<Case> all_cases();

}  // namespace pillarize::bench
