#pragma once

#include <cstdint>
#include <string>
#include <string_view>

struct CUstream_st;

namespace pillarize {

/// A cudaStream_t, spelt so that callers need no CUDA header. Null is CUDA's default stream.
using Stream = CUstream_st*;

/// Where work runs, or where memory lives. Pinned and shared memory count as the CPU's.
struct Device {
  enum class Kind : std::uint8_t { cpu, cuda };

  Kind kind = Kind::cpu;
  int index = 0;

  static constexpr Device cpu() { return {}; }
  static constexpr Device cuda(int index = 0) { return {.kind = Kind::cuda, .index = index}; }
  /// The first GPU if it can be used, and the CPU otherwise.
  static Device automatic();
  /// Reads "auto", "cpu", "cuda" or "cuda:N". Only "auto" starts CUDA.
  static Device parse(std::string_view text);

  [[nodiscard]] constexpr bool is_cuda() const { return kind == Kind::cuda; }
  /// "cpu" or "cuda:N".
  [[nodiscard]] std::string name() const;
  bool operator==(const Device&) const = default;
};

/// Throws DeviceUnavailable, saying why, unless work can run on `device`.
void require_device(Device device);

/// Waits for all work on `device`, for callers that cannot name the stream to wait for.
void synchronize(Device device);

/// The name and what stands behind it: "cuda:0 (NVIDIA H100 80GB HBM3)" or "cpu (AVX2)".
std::string describe(Device device);

}  // namespace pillarize
