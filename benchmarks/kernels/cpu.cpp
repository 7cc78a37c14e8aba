// The owning call on the CPU. benchmarks/python times it beside spconv.

#include <benchmark/benchmark.h>

#include "cases.hpp"
#include "pillarize/voxelizer.hpp"
#include "support/reference.hpp"

namespace pillarize::bench {
namespace {

void time_case(benchmark::State& state, const Case& job, int threads) {
  Voxelizer voxelize(job.spec, Device::cpu(), threads);
  std::size_t turn = 0;
  for ([[maybe_unused]] auto iteration : state) {
    benchmark::DoNotOptimize(voxelize(job.batches[turn++ % job.batches.size()]));
  }
  const auto verdict =
      test::same(voxelize(job.batches[0]), test::reference(job.spec, job.batches[0]));
  if (!verdict) state.SkipWithError(verdict.message());
}

}  // namespace
}  // namespace pillarize::bench

int main(int argc, char** argv) {
  using namespace pillarize;
  benchmark::Initialize(&argc, argv);
  benchmark::AddCustomContext("device", describe(Device::cpu()));
  const std::vector<bench::Case> cases = bench::all_cases();
  for (const bench::Case& job : cases) {
    for (int threads = 1; threads <= (job.batches[0].size() > 1 ? 2 : 1); ++threads) {
      const std::string name = job.name + (threads == 1 ? "" : "/two_threads");
      benchmark::RegisterBenchmark(name.c_str(), bench::time_case, std::cref(job), threads)
          ->Unit(benchmark::kMicrosecond)
          ->UseRealTime()
          ->Iterations(job.batches[0].size() > 1 ? 20 : 200);
    }
  }
  benchmark::RunSpecifiedBenchmarks();
}
