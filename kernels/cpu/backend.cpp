#include "cpu/backend.hpp"

#include <algorithm>
#include <atomic>
#include <future>
#include <optional>
#include <vector>

#include "core/float_mode.hpp"
#include "core/storage.hpp"
#include "cpu/convert.hpp"
#include "cpu/emit.hpp"
#include "cpu/encode.hpp"
#include "cpu/group.hpp"
#include "cpu/vector.hpp"

namespace pillarize::cpu {
namespace {

/// Starting a thread costs about as much as voxelizing this many points.
constexpr std::size_t points_per_thread = 20'000;

/// What each thread keeps between calls.
struct ThreadState {
  Grouper grouper;
  Emitter emitter;
  /// A back end only ever sees one encoder.
  std::optional<FeatureWriter> features;

  [[nodiscard]] std::size_t bytes() const {
    return grouper.bytes() + emitter.bytes() + (features ? features->bytes() : 0);
  }
};

/// Groups every frame, which fixes the size of the result, and then emits every frame.
class CpuBackend final : public Backend {
 public:
  explicit CpuBackend(int threads) : threads_(threads) {}

  Result voxelize(const Plan& plan, const Batch& batch, Device output,
                  const CallOptions& options) override {
    group(plan, batch);
    std::vector<Stats> stats(batch.frames());
    std::ranges::transform(frames_, stats.begin(), &Groups::stats);
    Result result =
        allocate(plan, extent_of(plan.spec, plan.outputs, stats), output, options, pool_);
    emit(plan, batch, buffers_of(result));
    result.stats = std::move(stats);
    return result;
  }

  void voxelize_async(const Plan& plan, const Batch& batch, const Buffers& out,
                      Stream /*stream*/) override {
    group(plan, batch);
    emit(plan, batch, out);
    if (!out.stats.empty()) std::ranges::transform(frames_, out.stats.begin(), &Groups::stats);
  }

  [[nodiscard]] std::size_t workspace_bytes() const override {
    std::size_t bytes =
        converted_.bytes() + placements_.bytes() + keys_.bytes() + counts_.bytes() + map_.bytes();
    for (const ThreadState& state : states_) bytes += state.bytes();
    return bytes;
  }

  [[nodiscard]] std::size_t pooled_bytes() const override { return pool_.bytes_held(); }

 private:
  void group(const Plan& plan, const Batch& batch) {
    const bool with_map = plan.format.point_map;
    const std::size_t capacity = batch.points() + std::size_t{max_lanes} * batch.frames();
    const auto placements = Placements::in(placements_.reserve(3 * capacity), capacity);
    std::uint64_t* keys = keys_.reserve(batch.points());
    std::uint32_t* counts = counts_.reserve(batch.points());
    std::int32_t* map = map_.reserve(with_map ? batch.points() : 0);
    frames_.resize(batch.frames());
    clouds_.resize(batch.sources.size());
    converted_starts_.assign(1, 0);
    for (std::uint32_t frame = 0; frame < batch.frames(); ++frame) {
      converted_starts_.push_back(converted_starts_.back() +
                                  converted_floats(plan.format, batch.sources_of(frame)));
    }
    float* converted = converted_.reserve(converted_starts_.back());
    for_each_frame(batch, [&](ThreadState& state, std::uint32_t frame) {
      const auto [first_source, first] = batch.starts[frame];
      Groups groups{std::span(clouds_).subspan(first_source, batch.sources_of(frame).size()),
                    placements.part(first + std::size_t{max_lanes} * frame, 0), keys + first,
                    counts + first, with_map ? map + first : nullptr};
      state.grouper.group(plan, batch, frame, converted + converted_starts_[frame], groups);
      frames_[frame] = groups;
    });
  }

  void emit(const Plan& plan, const Batch& batch, const Buffers& out) {
    destinations_.clear();
    Destination next{out};
    for (const Groups& groups : frames_) {
      destinations_.push_back(next);
      next.skip(plan.format, groups);
    }
    for_each_frame(batch, [&](ThreadState& state, std::uint32_t frame) {
      const Groups& groups = frames_[frame];
      const Destination& to = destinations_[frame];
      state.emitter.write_voxels(plan, groups, to, rows_of(plan.format, groups));
      write_rows(plan, frame, groups, to);
      if (plan.encoder) {
        if (!state.features) state.features.emplace(*plan.encoder);
        state.features->write(plan, frame, groups, state.emitter, to);
      }
      if (!plan.format.point_map) return;
      const auto row_of = [first = static_cast<std::int32_t>(to.first_row)](std::int32_t pillar) {
        return pillar < 0 ? -1 : first + pillar;
      };
      std::ranges::transform(std::span(groups.pillar_of_point, batch.points_in(frame)),
                             out.point_to_pillar.begin() + batch.starts[frame].point, row_of);
    });
  }

  /// Runs `work(state, frame)` on every frame, on the calling thread and any others.
  template <typename Work>
  void for_each_frame(const Batch& batch, const Work& work) {
    const std::size_t threads =
        std::min<std::size_t>({threads_, batch.frames(), batch.points() / points_per_thread + 1});
    if (threads == 0) return;
    if (states_.size() < threads) states_.resize(threads);
    std::atomic<std::uint32_t> next = 0;
    const auto run = [&](std::size_t thread) {
      const DefaultFloatMode mode;
      for (std::uint32_t frame = next++; frame < batch.frames(); frame = next++) {
        work(states_[thread], frame);
      }
    };
    std::vector<std::future<void>> others;
    for (std::size_t thread = 1; thread < threads; ++thread) {
      others.push_back(std::async(std::launch::async, run, thread));
    }
    run(0);
    for (auto& other : others) other.get();
  }

  std::size_t threads_;
  std::vector<ThreadState> states_;
  std::vector<Groups> frames_;
  std::vector<Destination> destinations_;
  std::vector<PlainCloud> clouds_;
  std::vector<std::size_t> converted_starts_;
  Scratch<float> converted_;
  Scratch<std::uint32_t> placements_;
  Scratch<std::uint64_t> keys_;
  Scratch<std::uint32_t> counts_;
  Scratch<std::int32_t> map_;
  Pool pool_;
};

}  // namespace

std::unique_ptr<Backend> make_backend(int threads) { return std::make_unique<CpuBackend>(threads); }

}  // namespace pillarize::cpu
