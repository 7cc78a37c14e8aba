#pragma once

#include <gtest/gtest.h>

#include <cstddef>
#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "pillarize/cloud.hpp"
#include "pillarize/encoder.hpp"
#include "pillarize/spec.hpp"

namespace pillarize::test {

/// A valid spec and a batch for it, whose clouds own their bytes.
struct Job {
  Spec spec;
  std::vector<Frame> frames;
  std::optional<Encoding> encoding{};

  /// The spec's keys and the clouds' sizes, for a failure message.
  [[nodiscard]] std::string describe() const;
};

/// Draws every key of the spec and every property of the clouds, with up to `points` in each.
Job random_job(std::uint32_t seed, std::size_t points, bool with_encoder = false);

/// Checks `property(job)` on seeded jobs, and shrinks a failing one. RC_PARAMS changes the seed.
void for_random_jobs(const std::function<testing::AssertionResult(const Job&)>& property,
                     bool with_encoder = false);

}  // namespace pillarize::test
