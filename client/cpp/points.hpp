#pragma once

#include <functional>
#include <span>
#include <vector>

#include "pillarize/cloud.hpp"
#include "pillarize/memory.hpp"
#include "pillarize/spec.hpp"

namespace pillarize::sdk {

/// A call's frames, on their way from the caller's memory to a transport's.
class Points {
 public:
  /// The frames must have passed capacity(), and `spec` must outlive this. For points on a GPU,
  /// it waits for `stream`. Throws InvalidArgument for `live_points`, which no request carries.
  Points(const ResolvedSpec& spec, std::span<const Frame> frames, Stream stream = nullptr);

  /// Whether a copy of the cloud is a quarter smaller or more, without the fields that are unused.
  [[nodiscard]] bool shrinks(const Cloud& cloud) const;

  /// Copies each cloud for which `stays` is false into one block on `to`, which then owns them.
  /// False, with nothing changed, if `allocator` returns null. `gpu_reads` says that a GPU will
  /// upload the block next.
  bool gather(const std::function<bool(const Cloud&)>& stays, const Allocator& allocator,
              Device to = {}, bool gpu_reads = false);

  /// Where the points are now.
  [[nodiscard]] Device device() const { return device_; }

  [[nodiscard]] std::span<const Frame> frames() const { return frames_; }

 private:
  const ResolvedSpec& spec_;
  std::vector<Frame> frames_;
  Device device_;
};

}  // namespace pillarize::sdk
