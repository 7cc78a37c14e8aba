#include "pillarize/voxelizer.hpp"

#include <mutex>
#include <new>

#include "core/backend.hpp"
#include "core/storage.hpp"
#include "core/text.hpp"
#include "cpu/backend.hpp"
#include "cuda/cuda.hpp"

namespace pillarize {
namespace {

template <typename T>
void check_buffer(std::string_view name, std::span<T> buffer, std::size_t needed,
                  std::size_t alignment = alignof(T)) {
  if (needed == 0) return;
  if (buffer.size() < needed) {
    refuse("the ", name, " buffer has ", buffer.size(), " elements, but the batch can need ",
           needed);
  }
  if (buffer.data() == nullptr ||
      reinterpret_cast<std::uintptr_t>(buffer.data()) % alignment != 0) {
    refuse("the ", name, " buffer is null, or not aligned to ", alignment, " bytes");
  }
}

void check_buffers(const Result& largest, const Buffers& out) {
  check_buffer("voxels", out.voxels, largest.voxels.bytes().size(), 16);
  check_buffer("coords", out.coords, largest.coords.size(), 16);
  check_buffer("num_points", out.num_points, largest.num_points.size());
  check_buffer("num_pillars", out.num_pillars, largest.num_pillars.size());
  check_buffer("point_to_pillar", out.point_to_pillar, largest.point_to_pillar.size());
  check_buffer("stats", out.stats, out.stats.empty() ? 0 : largest.num_pillars.size());
  if (!out.features.empty() || !largest.canvas.present()) {
    check_buffer("features", out.features, largest.features.bytes().size(), 16);
  }
  check_buffer("canvas", out.canvas, largest.canvas.bytes().size(), 16);
}

Outputs compact(Outputs outputs) {
  outputs.compact = true;
  return outputs;
}

Plan plan_for(const Spec& given, const std::optional<Encoding>& encoding) {
  const ResolvedSpec spec = resolve(encoding ? for_encoder(given) : given);
  return encoding ? make_plan(spec, outputs_of(spec, *encoding), encoding->encoder)
                  : make_plan(spec);
}

[[noreturn]] void refuse_place(std::string_view what, Device place, Device voxelizer) {
  refuse(what, " on ", place.name(), ", but the voxelizer is on ", voxelizer.name());
}

}  // namespace

Capacity capacity(const ResolvedSpec& spec, std::span<const Frame> frames, const Outputs& outputs) {
  Batch batch;
  batch.bind(spec, frames);
  const Extent extent = largest_extent(make_plan(spec, outputs), batch);
  const Result dense = outline(spec, outputs, extent);
  return {.points = batch.points(),
          .rows = dense.num_points.size(),
          .voxel_bytes = dense.voxels.bytes().size(),
          .total_bytes =
              std::max(block_bytes(dense), block_bytes(outline(spec, compact(outputs), extent))),
          .feature_bytes = dense.features.bytes().size(),
          .canvas_bytes = dense.canvas.bytes().size()};
}

struct Voxelizer::State {
  State(const Spec& given, const std::optional<Encoding>& encoding, Device on, int threads)
      : plan(plan_for(given, encoding)),
        compact_plan(make_plan(plan.spec, compact(plan.outputs), plan.encoder)),
        device(on),
        backend(on.is_cuda() ? cuda::make_backend(on.index, plan) : cpu::make_backend(threads)) {}

  Plan plan;
  Plan compact_plan;
  Device device;
  std::unique_ptr<Backend> backend;
  std::mutex mutex;
  Batch batch;
  /// Kept, so that the asynchronous call need not allocate its shapes.
  Result largest;
};

Voxelizer::Voxelizer(const Spec& spec, Device device, int threads)
    : Voxelizer(spec, std::nullopt, device, threads) {}

Voxelizer::Voxelizer(const Spec& spec, const std::optional<Encoding>& encoding, Device device,
                     int threads) {
  if (threads < 1) refuse("threads: ", threads, " is less than 1");
  state_ = std::make_unique<State>(spec, encoding, device, threads);
}

Voxelizer::Voxelizer(Voxelizer&&) noexcept = default;
Voxelizer& Voxelizer::operator=(Voxelizer&&) noexcept = default;
Voxelizer::~Voxelizer() = default;

Result Voxelizer::operator()(std::span<const Frame> frames, const CallOptions& options) {
  State& state = *state_;
  const std::scoped_lock lock(state.mutex);
  state.batch.bind(state.plan.spec, frames);
  if (state.batch.has_live_points) refuse("live_points is only for voxelize_async");
  const Device input = state.batch.device.value_or(Device::cpu());
  const Device output = options.output.value_or(input);
  if (input.is_cuda() && input != state.device) refuse_place("the points are", input, state.device);
  if (output.is_cuda() && output != state.device) {
    refuse_place("the result is wanted", output, state.device);
  }
  largest_extent(state.plan, state.batch);

  const Plan& plan = options.compact ? state.compact_plan : state.plan;
  try {
    return state.backend->voxelize(plan, state.batch, output, options);
  } catch (const std::bad_alloc&) {
    throw ResourceExhausted(concat("out of host memory for ", state.batch.points(), " points"));
  }
}

Result Voxelizer::operator()(const Frame& frame, const CallOptions& options) {
  return (*this)(std::span(&frame, 1), options);
}

void Voxelizer::voxelize_async(std::span<const Frame> frames, const Buffers& out, Stream stream) {
  State& state = *state_;
  const std::scoped_lock lock(state.mutex);
  state.batch.bind(state.plan.spec, frames);
  if (!state.batch.sources.empty() && *state.batch.device != state.device) {
    refuse_place("the points are", *state.batch.device, state.device);
  }
  check_lag_types(state.plan.spec, state.batch);
  set_outline(state.largest, state.plan.spec, state.plan.outputs,
              largest_extent(state.plan, state.batch));
  check_buffers(state.largest, out);
  state.backend->voxelize_async(state.plan, state.batch, out, stream);
}

const ResolvedSpec& Voxelizer::spec() const { return state_->plan.spec; }

const Outputs& Voxelizer::outputs() const { return state_->plan.outputs; }

Device Voxelizer::device() const { return state_->device; }

std::size_t Voxelizer::workspace_bytes() const {
  const std::scoped_lock lock(state_->mutex);
  return state_->backend->workspace_bytes();
}

std::size_t Voxelizer::bytes_held() const {
  const std::scoped_lock lock(state_->mutex);
  return state_->backend->workspace_bytes() + state_->backend->pooled_bytes();
}

}  // namespace pillarize
