#include <algorithm>
#include <utility>
#include <vector>

#include "core/storage.hpp"
#include "core/text.hpp"
#include "cuda/cuda.hpp"
#include "cuda/lags.hpp"
#include "cuda/launcher.hpp"
#include "cuda/runtime.hpp"

namespace pillarize::cuda {
namespace {

/// Results up to these sizes get room for the most rows that their points could give.
constexpr std::size_t roomy_bytes = std::size_t{64} << 20U;
constexpr std::size_t snug_bytes = std::size_t{1} << 20U;

/// Waits for a stream if the scope ends in an exception, so that no queued work outlives the
/// memory that it uses.
class DrainOnError {
 public:
  explicit DrainOnError(cudaStream_t stream) : stream_(stream) {}
  DrainOnError(const DrainOnError&) = delete;
  DrainOnError& operator=(const DrainOnError&) = delete;
  ~DrainOnError() {
    if (std::uncaught_exceptions() > exceptions_) cudaStreamSynchronize(stream_);
  }

 private:
  cudaStream_t stream_;
  int exceptions_ = std::uncaught_exceptions();
};

class CudaBackend final : public Backend {
 public:
  CudaBackend(int device, const Plan& plan)
      : device_(Device::cuda(device)),
        launcher_(device, plan),
        pinned_(Pool::Kind::pinned, device_),
        staging_(Pool::Kind::device, device_) {}

  Result voxelize(const Plan& plan, const Batch& batch, Device output,
                  const CallOptions& options) override {
    const DeviceScope scope(device_.index);
    if (is_capturing(options.stream)) refuse("a CUDA graph needs voxelize_async");
    Call call{plan, options, output};
    const DrainOnError drain(options.stream);
    run(call, batch.device == device_ ? batch : stage(call, batch));
    if (!output.is_cuda()) deliver(call);

    set_outline(call.result, plan.spec, plan.outputs, call.extent);
    call.result.stats = std::move(call.stats);
    return std::move(call.result);
  }

  void voxelize_async(const Plan& plan, const Batch& batch, const Buffers& out,
                      Stream stream) override {
    const DeviceScope scope(device_.index);
    launcher_.enqueue(plan, batch, out, limits::rows_per_call, stream);
  }

  [[nodiscard]] std::size_t workspace_bytes() const override { return launcher_.workspace_bytes(); }

  [[nodiscard]] std::size_t pooled_bytes() const override {
    std::size_t bytes = pinned_.bytes_held() + staging_.bytes_held();
    for (const auto& [stream, pool] : results_.items()) bytes += pool.bytes_held();
    return bytes;
  }

 private:
  /// One owning call, and the memory that it holds.
  struct Call {
    const Plan& plan;
    const CallOptions& options;
    Device output;
    Block points{}, lags{};
    Result result{}, staged{};
    Extent extent{};
    std::vector<Stats> stats{};
  };

  Result allocate_result(const Call& call, const Extent& extent) {
    const Pool& pool = call.output.is_cuda() ? results_.find(stream_id(call.options.stream),
                                                             Pool::Kind::device, device_)
                                             : pinned_;
    return pillarize::allocate(call.plan, extent, call.output, call.options, pool);
  }

  /// Host memory that the kernel writes directly, so that one wait brings the counts as well.
  std::span<Stats> mailbox(std::size_t frames) {
    if (frames > mailbox_frames_) {
      mailbox_ = pinned_(frames * sizeof(Stats));
      mailbox_frames_ = frames;
    }
    return {reinterpret_cast<Stats*>(mailbox_.get()), frames};
  }

  /// Copies host points to the device, each cloud keeping its alignment.
  const Batch& stage(Call& call, const Batch& batch) {
    constexpr std::size_t alignment = 16;
    staged_ = batch;
    std::size_t total = 0;
    for (const std::size_t extent : batch.extents) total += round_up(extent, alignment) + alignment;
    call.points = staging_(total);
    std::byte* next = call.points.get();
    for (std::size_t i = 0; i < batch.sources.size(); ++i) {
      const std::byte* from = batch.sources[i].data;
      std::byte* to = next + reinterpret_cast<std::uintptr_t>(from) % alignment;
      check(
          cudaMemcpyAsync(to, from, batch.extents[i], cudaMemcpyHostToDevice, call.options.stream),
          "copying the points");
      staged_.sources[i].data = to;
      next += round_up(batch.extents[i], alignment) + alignment;
    }
    return staged_;
  }

  /// Queued while the voxelizing runs, and written to the host, so that the same wait brings them.
  std::span<const float> queue_lag_samples(Call& call, const Batch& batch) {
    const std::size_t count = batch.unchecked_lags.size() * lag_samples;
    if (count == 0) return {};
    call.lags = pinned_(count * sizeof(float));
    auto* const samples = reinterpret_cast<float*>(call.lags.get());
    for (float* next = samples; const auto& [source, field] : batch.unchecked_lags) {
      sample_lags(batch.sources[source], field, next, call.options.stream);
      next += lag_samples;
    }
    return {samples, count};
  }

  /// The rows to make room for. A result that the caller keeps should not hold much more memory
  /// than it uses, so once there is a record, that is half as many again as recent frames had.
  [[nodiscard]] std::int64_t room_for(const Call& call, const Extent& largest) const {
    const Format& format = call.plan.format;
    if (format.fixed_shape) return largest.rows;
    const std::size_t bytes =
        call.output.is_cuda() && rows_a_frame_ != 0 ? snug_bytes : roomy_bytes;
    return std::min<std::int64_t>(largest.rows,
                                  std::max(bytes / (format.row_bytes + 4 * format.features + 20),
                                           rows_a_frame_ * largest.frames * 3 / 2));
  }

  /// Voxelizes and waits. A batch that needs more room than it was given is run a second time.
  void run(Call& call, const Batch& batch) {
    const Plan& plan = call.plan;
    const std::span<Stats> stats = mailbox(batch.frames());
    Extent room = largest_extent(plan, batch);
    room.rows = room_for(call, room);
    // A host result is asked for as soon as its size is known, since the allocator may refuse it.
    for (;; room = call.extent) {
      Result& on_gpu = call.output.is_cuda() ? call.result : call.staged;
      on_gpu = {};
      on_gpu = call.output.is_cuda()
                   ? allocate_result(call, room)
                   : pillarize::allocate(plan, room, device_, std::cref(staging_), nullptr);
      Buffers out = buffers_of(on_gpu);
      out.stats = stats;
      launcher_.enqueue(plan, batch, out, room.rows, call.options.stream);
      const std::span<const float> lags = queue_lag_samples(call, batch);
      check(cudaStreamSynchronize(call.options.stream), "voxelizing");
      check_lags(plan.spec, lags);

      call.stats.assign(stats.begin(), stats.end());
      call.extent = extent_of(plan.spec, plan.outputs, call.stats);
      if (!call.result.coords.present()) call.result = allocate_result(call, call.extent);
      const std::size_t frames = std::max<std::size_t>(room.frames, 1);
      // One crowded frame should not decide the memory of all later batches.
      rows_a_frame_ =
          std::max(rows_a_frame_ - rows_a_frame_ / 64, (call.extent.rows + frames - 1) / frames);
      if (call.extent.rows <= room.rows) return;
    }
  }

  /// Copies the staged result to the host.
  void deliver(Call& call) {
    const Stream stream = call.options.stream;
    for (const auto& [name, member] : result_tensors) {
      const std::span<std::byte> to = (call.result.*member).bytes();
      if (to.empty()) continue;
      check(cudaMemcpyAsync(to.data(), (call.staged.*member).data, to.size(), cudaMemcpyDefault,
                            stream),
            "copying the result");
    }
    check(cudaStreamSynchronize(stream), "copying the result");
  }

  Device device_;
  Launcher launcher_;
  Pool pinned_;
  /// Memory that is idle again when a call returns, and so can serve any stream.
  Pool staging_;
  PerStream<Pool> results_;
  Block mailbox_;
  std::size_t mailbox_frames_ = 0;
  Batch staged_;
  std::size_t rows_a_frame_ = 0;
};

}  // namespace

std::unique_ptr<Backend> make_backend(int device, const Plan& plan) {
  require(device);
  const DeviceScope scope(device);
  return std::make_unique<CudaBackend>(device, plan);
}

}  // namespace pillarize::cuda
