#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

#include "core/batch.hpp"
#include "core/plan.hpp"
#include "cpu/groups.hpp"

namespace pillarize::cpu {

/// Sorts a frame's points into pillars, in one pass over them. One thread uses it at a time.
class Grouper {
 public:
  /// Fills `groups`, whose arrays the caller has set.
  void group(const Plan& plan, const Batch& batch, std::uint32_t frame, Groups& groups);

  [[nodiscard]] std::size_t bytes() const { return table_.capacity() * sizeof table_[0]; }

 private:
  /// Each occupied cell's pillar plus one. Between frames it is all zero.
  std::vector<std::uint32_t> table_;
};

}  // namespace pillarize::cpu
