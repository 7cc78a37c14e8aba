#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>

#include "pillarize/cloud.hpp"
#include "pillarize/device.hpp"
#include "pillarize/encoder.hpp"
#include "pillarize/error.hpp"
#include "pillarize/memory.hpp"
#include "pillarize/outline.hpp"
#include "pillarize/result.hpp"
#include "pillarize/spec.hpp"

namespace pillarize {

/// How the owning call delivers its result. None of it changes a value.
struct CallOptions {
  /// The stream to work on. Device points must be ready in its order, and the memory of a dropped
  /// device result is used again in its order.
  Stream stream = nullptr;
  /// Where the tensors go. By default, where the points are.
  std::optional<Device> output{};
  /// Supplies the memory, on the output's device. The result lies in the last block asked for, and
  /// is never read back from it. By default, the voxelizer's own pool.
  Allocator allocator{};
  /// Supplies one block for the int32 tensors, and `allocator` then one for each other tensor. The
  /// voxelizer's own pool does so too, so that keeping a result's coords does not keep its voxels.
  Allocator index_allocator{};
  /// Leaves out all padding, for expand() to restore: see compact.hpp.
  bool compact = false;
};

/// The most that a batch can need, whatever its points hold.
struct Capacity {
  std::size_t points = 0;
  std::size_t rows = 0;
  std::size_t voxel_bytes = 0;
  /// Every tensor, with the gaps that align them: the most that an allocator is asked for.
  std::size_t total_bytes = 0;
  std::size_t feature_bytes = 0;
  std::size_t canvas_bytes = 0;
};

/// The caller's buffers for voxelize_async, on the voxelizer's device and sized by capacity().
struct Buffers {
  /// `voxel_bytes` bytes, aligned to 16.
  std::span<std::byte> voxels{};
  /// 4 x `rows`, aligned to 16.
  std::span<std::int32_t> coords{};
  /// `rows`.
  std::span<std::int32_t> num_points{};
  /// One for each frame.
  std::span<std::int32_t> num_pillars{};
  /// `points`, if the spec has a point map.
  std::span<std::int32_t> point_to_pillar{};
  /// One for each frame, or empty to go without.
  std::span<Stats> stats{};
  /// `feature_bytes` bytes, aligned to 16. Beside a canvas, it may be empty to go without.
  std::span<std::byte> features{};
  /// `canvas_bytes` bytes, aligned to 16. All of it is written.
  std::span<std::byte> canvas{};
};

/// Checks a batch as a call would, without reading a point or allocating for the result.
/// Throws InvalidArgument, naming the cloud and the cause.
Capacity capacity(const ResolvedSpec& spec, std::span<const Frame> frames,
                  const Outputs& outputs = {});

/// Turns point clouds into pillar tensors, with the same bytes on every device.
/// Any thread may call it. Calls take turns, so parallel work needs a voxelizer each.
class Voxelizer {
 public:
  /// With `threads` above 1, the CPU shares out the frames of a batch. No thread outlives a call.
  explicit Voxelizer(const Spec& spec, Device device = Device::automatic(), int threads = 1);
  /// With an encoder, results have its `features` in place of the padded `voxels`.
  Voxelizer(const Spec& spec, const std::optional<Encoding>& encoding,
            Device device = Device::automatic(), int threads = 1);
  Voxelizer(Voxelizer&&) noexcept;
  Voxelizer& operator=(Voxelizer&&) noexcept;
  ~Voxelizer();

  /// The owning call. The result is complete when it returns. A GPU takes host points too.
  Result operator()(std::span<const Frame> frames, const CallOptions& options = {});
  Result operator()(const Frame& frame, const CallOptions& options = {});

  /// Queues the work on `stream` and returns; the CPU does it at once. Points and buffers are on
  /// the voxelizer's device. Rows past the last pillar are left alone, unless the shape is fixed.
  /// Once a stream has seen a batch as large, nothing is allocated. It can be captured in a CUDA
  /// graph, which is valid while the voxelizer lives.
  void voxelize_async(std::span<const Frame> frames, const Buffers& out, Stream stream = nullptr);

  [[nodiscard]] const ResolvedSpec& spec() const;
  [[nodiscard]] const Outputs& outputs() const;
  [[nodiscard]] Device device() const;
  /// Scratch memory held on the voxelizer's device, without staged points and results.
  [[nodiscard]] std::size_t workspace_bytes() const;
  /// All its memory: the workspace, and its pools with the results that came from them.
  [[nodiscard]] std::size_t bytes_held() const;

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace pillarize
