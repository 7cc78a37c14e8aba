// Microseconds a frame on the GPU, with points and results staying there: calls back to back on one
// stream between two events, batches in rotation, and the median of several such rounds.

#include <benchmark/benchmark.h>
#include <cuda_runtime_api.h>
#include <dlfcn.h>

#include <algorithm>
#include <array>
#include <chrono>
#include <cstdlib>
#include <stdexcept>

#include "cases.hpp"
#include "peer.hpp"
#include "pillarize/scatter.hpp"
#include "support/device_memory.hpp"
#include "support/green_context.hpp"
#include "support/reference.hpp"

namespace pillarize::bench {
namespace {

constexpr Device gpu = Device::cuda();

void check(cudaError_t status) {
  if (status != cudaSuccess) throw std::runtime_error(cudaGetErrorString(status));
}

class Stopwatch {
 public:
  Stopwatch() {
    if (stream == nullptr) check(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking));
    check(cudaEventCreate(&start_));
    check(cudaEventCreate(&stop_));
  }

  /// Microseconds for one `queue(i)`. The first round warms up.
  double time(std::size_t calls, const std::function<void(std::size_t)>& queue) const {
    check(cudaDeviceSynchronize());
    std::array<float, 10> milliseconds{};
    for (float& round : milliseconds) {
      check(cudaEventRecord(start_, stream));
      for (std::size_t i = 0; i < calls; ++i) queue(i);
      check(cudaEventRecord(stop_, stream));
      check(cudaEventSynchronize(stop_));
      check(cudaEventElapsedTime(&round, start_, stop_));
    }
    std::sort(milliseconds.begin() + 1, milliseconds.end());
    return 1000.0 * milliseconds[5] / static_cast<double>(calls);
  }

  /// The same, with the calls captured in one graph.
  double time_graph(std::size_t calls, const std::function<void(std::size_t)>& queue) const {
    cudaGraph_t graph = nullptr;
    cudaGraphExec_t executable = nullptr;
    check(cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal));
    for (std::size_t i = 0; i < calls; ++i) queue(i);
    check(cudaStreamEndCapture(stream, &graph));
    check(cudaGraphInstantiate(&executable, graph));
    const double each = time(10, [&](std::size_t) { check(cudaGraphLaunch(executable, stream)); });
    check(cudaGraphExecDestroy(executable));
    check(cudaGraphDestroy(graph));
    return each / static_cast<double>(calls);
  }

  cudaStream_t stream = test::confined_stream();

 private:
  cudaEvent_t start_ = nullptr;
  cudaEvent_t stop_ = nullptr;
};

Peer make_peer(const Voxelizer& ours, std::size_t max_points) {
  Peer peer;
  if (const char* path = std::getenv("PILLARIZE_PEER")) {
    void* library = dlopen(path, RTLD_NOW);
    void* make = library != nullptr ? dlsym(library, "pillarize_make_peer") : nullptr;
    if (make == nullptr) throw std::runtime_error(dlerror());
    reinterpret_cast<decltype(&pillarize_make_peer)>(make)(ours.spec(), ours.outputs().canvas,
                                                           max_points, peer);
  }
  return peer;
}

/// The median and 99th percentile of the owning call, from the host's side.
std::array<double, 2> time_calls(const std::function<void(std::size_t)>& call) {
  std::array<double, 300> microseconds{};
  for (std::size_t i = 0; i < 20 + microseconds.size(); ++i) {
    const auto start = std::chrono::steady_clock::now();
    call(i);
    const std::chrono::duration<double, std::micro> taken =
        std::chrono::steady_clock::now() - start;
    microseconds[i % microseconds.size()] = taken.count();
  }
  std::ranges::sort(microseconds);
  return {microseconds[150], microseconds[297]};
}

void time_case(benchmark::State& state, const Stopwatch& watch, const Case& job) {
  Voxelizer voxelizer(job.spec, job.encoding, gpu);
  std::vector<std::vector<Frame>> batches;
  batches.reserve(job.batches.size());
  for (const auto& batch : job.batches) batches.push_back(test::copy_to(gpu, batch));
  const auto points_in = [&](const auto& batch) {
    return capacity(voxelizer.spec(), batch, voxelizer.outputs()).points;
  };
  const std::vector<Frame>& largest = *std::ranges::max_element(batches, {}, points_in);
  const test::CallerBuffers out(voxelizer, largest);
  const auto batch = [&](std::size_t i) -> const auto& { return batches[i % batches.size()]; };
  // Like the peers, it is timed without stats, and a canvas without the features.
  Buffers tensors = out.buffers();
  tensors.stats = {};
  tensors.features = {};
  const auto ours = [&](std::size_t i) {
    voxelizer.voxelize_async(batch(i), tensors, watch.stream);
  };
  const std::size_t calls = points_in(largest) > 1'000'000 ? 12 : 120;
  const auto frames = static_cast<double>(largest.size());

  double microseconds = 0;
  for ([[maybe_unused]] auto iteration : state) {
    microseconds = watch.time(calls, ours) / frames;
    state.SetIterationTime(microseconds * 1e-6);
  }
  state.counters["workspace_MB"] = static_cast<double>(voxelizer.workspace_bytes()) / 1e6;
  state.counters["graph"] = watch.time_graph(6, ours) / frames;
  const auto [p50, p99] =
      time_calls([&](std::size_t i) { voxelizer(batch(i), {.stream = watch.stream}); });
  state.counters["owning_p50"] = p50 / frames;
  state.counters["owning_p99"] = p99 / frames;

  Voxelizer on_cpu(job.spec, job.encoding, Device::cpu());
  std::size_t bytes = 0;
  for (std::size_t i = 0; i < batches.size(); ++i) {
    const test::CallerBuffers fresh(voxelizer, batches[i]);
    voxelizer.voxelize_async(batches[i], fresh.buffers(), watch.stream);
    const Result expected = on_cpu(job.batches[i]);
    if (const auto verdict = test::same(fresh.read(), expected); !verdict) {
      state.SkipWithError(verdict.message());
    }
    for (const auto& [name, tensor] : result_tensors) bytes += (expected.*tensor).bytes().size();
    for (const Frame& frame : batches[i]) {
      for (const Cloud& cloud : frame.clouds) bytes += cloud.data.size();
    }
  }
  // The floor is one copy that reads and writes as many bytes in all, in a graph because a copy
  // takes longer to queue than to run.
  bytes /= batches.size();
  const Block scratch = Pool(Pool::Kind::device, gpu)(bytes + 512);
  state.counters["MB"] = static_cast<double>(bytes) / 1e6 / frames;
  state.counters["floor"] = watch.time_graph(12, [&](std::size_t) {
    check(cudaMemcpyAsync(scratch.get(), scratch.get() + (bytes / 512 + 1) * 256, bytes / 2,
                          cudaMemcpyDeviceToDevice, watch.stream));
  }) / frames;

  if (const Peer peer = job.suits_peers ? make_peer(voxelizer, points_in(largest)) : nullptr) {
    state.counters["peer"] = watch.time(calls, [&](std::size_t i) {
      for (const Frame& frame : batch(i)) {
        const Cloud& cloud = frame.clouds[0];
        peer(reinterpret_cast<const float*>(cloud.data.data()), cloud.size(), watch.stream);
      }
    }) / frames;
    state.counters["speedup"] = state.counters["peer"] / microseconds;
  }
}

void time_scatter(benchmark::State& state, const Stopwatch& watch, const Case& job, ScalarType type,
                  bool channels_last) {
  const Result pillars = Voxelizer(job.spec, Device::cpu())(job.batches[0]);
  const Canvas canvas{pillars.grid_size, std::ssize(pillars.stats), channels_last};
  std::vector<float> values = test::random_scan(pillars.coords.shape[0], 64, 1);
  const Tensor host_features{values.data(), type, {pillars.coords.shape[0], 64}};
  const Tensor features = test::copy_to(gpu, host_features);
  const Tensor coords = test::copy_to(gpu, pillars.coords);
  const Tensor out = scatter(features, coords, canvas, watch.stream);

  state.counters["memset"] = watch.time(20, [&](std::size_t) {
    check(cudaMemsetAsync(out.data, 0, out.bytes().size(), watch.stream));
  });
  for ([[maybe_unused]] auto iteration : state) {
    const double microseconds = watch.time(
        20, [&](std::size_t) { scatter_async(features, coords, canvas, out, watch.stream); });
    state.SetIterationTime(microseconds * 1e-6);
    state.counters["ratio"] = microseconds / state.counters["memset"];
  }
  if (!std::ranges::equal(test::copy_to(Device::cpu(), out).bytes(),
                          scatter(host_features, pillars.coords, canvas).bytes())) {
    state.SkipWithError("the canvas differs from the CPU's");
  }
}

template <typename... Arguments>
void add(const std::string& name, Arguments... arguments) {
  benchmark::RegisterBenchmark(name.c_str(), arguments...)
      ->Unit(benchmark::kMicrosecond)
      ->UseManualTime()
      ->Iterations(1);
}

}  // namespace
}  // namespace pillarize::bench

int main(int argc, char** argv) {
  using namespace pillarize;
  benchmark::Initialize(&argc, argv);
  benchmark::AddCustomContext("device", describe(bench::gpu));
  const bench::Stopwatch watch;
  const std::vector<bench::Case> cases = bench::all_cases();
  for (const bench::Case& job : cases)
    bench::add(job.name, bench::time_case, std::cref(watch), std::cref(job));
  for (const char* name : {"kitti/raw", "nuscenes/raw", "kitti/raw_fixed_shape"}) {
    const bench::Case& job = *std::ranges::find(cases, name, &bench::Case::name);
    for (const ScalarType type : {ScalarType::float32, ScalarType::float16}) {
      for (const bool last : {false, true}) {
        bench::add("scatter/" + job.name + "/" + std::string(name_of(type)) +
                       (last ? "/channels_last" : ""),
                   bench::time_scatter, std::cref(watch), std::cref(job), type, last);
      }
    }
  }
  benchmark::RunSpecifiedBenchmarks();
}
