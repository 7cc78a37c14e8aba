#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

#include "core/batch.hpp"
#include "core/plan.hpp"
#include "cpu/groups.hpp"
#include "cpu/overflow.hpp"
#include "cpu/table.hpp"

namespace pillarize::cpu {

/// Sorts a frame's points into pillars, in one pass over them. One thread uses it at a time.
class Grouper {
 public:
  /// Fills `groups`, whose arrays the caller has set. `converted` has room for converted_floats().
  void group(const Plan& plan, const Batch& batch, std::uint32_t frame, float* converted,
             Groups& groups);

  [[nodiscard]] std::size_t bytes() const;

 private:
  void apply_caps(const Plan& plan, std::uint32_t frame_points, Groups& groups);

  Overflow overflow_;
  /// The table of each kind. Between frames they are all zero.
  std::vector<std::uint32_t> dense_;
  std::vector<HashedSlot<std::uint32_t>> narrow_;
  std::vector<HashedSlot<std::uint64_t>> wide_;
};

}  // namespace pillarize::cpu
