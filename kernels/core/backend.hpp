#pragma once

#include <cstddef>

#include "core/batch.hpp"
#include "core/plan.hpp"
#include "pillarize/voxelizer.hpp"

namespace pillarize {

/// The work behind a Voxelizer. Its arguments have been checked, and it gets one call at a time.
class Backend {
 public:
  virtual ~Backend() = default;

  virtual Result voxelize(const Plan& plan, const Batch& batch, Device output,
                          const CallOptions& options) = 0;
  virtual void voxelize_async(const Plan& plan, const Batch& batch, const Buffers& out,
                              Stream stream) = 0;
  [[nodiscard]] virtual std::size_t workspace_bytes() const = 0;
  [[nodiscard]] virtual std::size_t pooled_bytes() const = 0;
};

}  // namespace pillarize
