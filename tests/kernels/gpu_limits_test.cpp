// The GPU where its kernels change course: large and crowded frames, and small shares of the GPU.

#include <cuda_runtime_api.h>

#include <array>

#include "support/device_memory.hpp"
#include "support/environment.hpp"
#include "support/green_context.hpp"
#include "support/reference.hpp"

namespace pillarize::test {
namespace {

constexpr Device gpu = Device::cuda();

struct Job {
  Spec spec;
  std::optional<Encoding> encoding{};
};

/// Each consumer and policy, on a dense table and on a hashed one.
std::vector<Job> jobs() {
  std::vector<Job> all;
  for (const char* preset : {"kitti", "kitti-voxel"}) {
    const Spec base{.preset = preset, .max_pillars = 9000};
    const Encoder encoder = random_encoder(10, {6, 9}, 1);
    all.push_back({merge(base, {.point_map = true, .keep_pillars = KeepPillars::nearest})});
    all.push_back({merge(base, {.layout = Layout::openpcdet, .packed = true, .capped = false}),
                   Encoding{encoder}});
    all.push_back({merge(base, {.layout = Layout::openpcdet, .keep_points = KeepPoints::random}),
                   Encoding{encoder, resolve(base).grid_size[2] == 1}});
  }
  return all;
}

/// Every eleventh point is in one cell.
std::vector<float> crowded_scan(std::size_t points, unsigned seed) {
  std::vector<float> values = random_scan(points, 4, seed);
  for (std::size_t i = 0; i < points; i += 11) std::fill_n(&values[4 * i], 3, 0.01F);
  return values;
}

void expect_as_on_cpu(const Job& job, const std::vector<Frame>& frames, Stream stream = nullptr) {
  Voxelizer voxelizer(job.spec, job.encoding, gpu);
  const std::vector<Frame> on_gpu = copy_to(gpu, frames);
  const CallerBuffers out(voxelizer, on_gpu);
  // The second call finds what the first has left, and may start before that has ended.
  for (int call = 0; call < 2; ++call) voxelizer.voxelize_async(on_gpu, out.buffers(), stream);
  ASSERT_EQ(cudaStreamSynchronize(stream), cudaSuccess);
  EXPECT_TRUE(same(out.read(), Voxelizer(job.spec, job.encoding, Device::cpu())(frames)));
}

TEST(CudaLimits, AFrameOfMoreChunksThanABlockHasThreads) {
  SKIP_WITHOUT_GPU();
  const std::vector<float> points = crowded_scan(1'100'000, 1);
  for (const Job& job : jobs()) expect_as_on_cpu(job, {Cloud::packed(points, 4)});
}

TEST(CudaLimits, ABatchOfSeveralLaunches) {
  SKIP_WITHOUT_GPU();
  const std::vector<float> points = crowded_scan(9000, 2);
  std::vector<Frame> frames(70);
  for (std::size_t i = 0; i < frames.size(); ++i) {
    frames[i] = Cloud::packed(std::span(points).last(4 * (i % 30 == 5 ? 9000 : i % 7 * 50)), 4);
  }
  for (Job& job : jobs()) {
    // Small canvases, for the sanitizers' sake.
    if (job.spec.preset == "kitti") job.spec.voxel_size = {1.28, 1.28, 4};
    job.spec.max_pillars = 500;
    expect_as_on_cpu(job, frames);
  }
}

TEST(CudaShares, AGreenContextGivesTheSameBytes) {
  SKIP_WITHOUT_GPU();
  const std::vector<float> points = crowded_scan(60'000, 3);
  for (const unsigned multiprocessors : {8, 16, 64}) {
    std::optional<GreenContext> share;
    try {
      share.emplace(multiprocessors);
    } catch (const DeviceError& error) {
      GTEST_SKIP() << "no share of " << multiprocessors << ": " << error.what();
    }
    for (const Job& job : jobs()) {
      expect_as_on_cpu(job, std::vector<Frame>(3, Cloud::packed(points, 4)), share->stream());
    }
  }
}

TEST(CudaShares, AnotherStreamsKernelsChangeNothing) {
  SKIP_WITHOUT_GPU();
  const std::vector<float> points = crowded_scan(60'000, 4);
  const std::vector<Frame> frames(4, Cloud::packed(points, 4));
  const std::vector<Frame> on_gpu = copy_to(gpu, frames);
  std::array<Stream, 2> streams{};
  for (Stream& stream : streams)
    ASSERT_EQ(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking), cudaSuccess);
  Voxelizer neighbour({.preset = "kitti", .layout = Layout::openpcdet},
                      Encoding{random_encoder(10, {256, 256}, 3)}, gpu);
  const CallerBuffers theirs(neighbour, on_gpu);
  for (const Job& job : jobs()) {
    Voxelizer voxelizer(job.spec, job.encoding, gpu);
    const CallerBuffers out(voxelizer, on_gpu);
    // Allocating a workspace may wait for the whole GPU.
    voxelizer.voxelize_async(on_gpu, out.buffers(), streams[0]);
    neighbour.voxelize_async(on_gpu, theirs.buffers(), streams[1]);
    for (int call = 0; call < 3; ++call)
      voxelizer.voxelize_async(on_gpu, out.buffers(), streams[0]);
    EXPECT_TRUE(same(out.read(), Voxelizer(job.spec, job.encoding, Device::cpu())(frames)));
  }
  for (Stream stream : streams) cudaStreamDestroy(stream);
}

}  // namespace
}  // namespace pillarize::test
