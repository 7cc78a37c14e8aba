// The asynchronous call among streams and in graphs.

#include <cuda_runtime_api.h>

#include <array>

#include "pillarize/scatter.hpp"
#include "pillarize/sweeps.hpp"
#include "support/device_memory.hpp"
#include "support/environment.hpp"
#include "support/reference.hpp"
#include "tensorrt.hpp"

namespace pillarize::test {
namespace {

constexpr Device gpu = Device::cuda();

class CudaStreams : public testing::Test {
 protected:
  void SetUp() override {
    SKIP_WITHOUT_GPU();
    for (Stream& stream : streams)
      ASSERT_EQ(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking), cudaSuccess);
  }

  void TearDown() override {
    for (Stream stream : streams) {
      if (stream != nullptr) cudaStreamDestroy(stream);
    }
  }

  cudaGraphExec_t capture(const std::function<void()>& queue) {
    cudaGraph_t graph = nullptr;
    cudaGraphExec_t executable = nullptr;
    EXPECT_EQ(cudaStreamBeginCapture(streams[0], cudaStreamCaptureModeGlobal), cudaSuccess);
    queue();
    EXPECT_EQ(cudaStreamEndCapture(streams[0], &graph), cudaSuccess);
    EXPECT_EQ(cudaGraphInstantiate(&executable, graph), cudaSuccess);
    cudaGraphDestroy(graph);
    return executable;
  }

  std::array<Stream, 4> streams{};
};

TEST_F(CudaStreams, OneVoxelizerServesSeveralAtOnce) {
  const Spec spec{.preset = "kitti", .layout = Layout::openpcdet};
  Voxelizer voxelizer(spec, gpu);
  std::vector<std::vector<Frame>> inputs;
  std::vector<CallerBuffers> outputs;
  std::vector<Result> expected;
  for (unsigned i = 0; i < streams.size(); ++i) {
    const std::vector<float> points = random_scan(20'000 + 1000 * i, 4, i);
    const std::vector<Frame> frames{Cloud::packed(points, 4)};
    expected.push_back(reference(spec, frames));
    outputs.emplace_back(voxelizer, inputs.emplace_back(copy_to(gpu, frames)));
  }
  std::size_t warm = 0;
  for (int round = 0; round < 10; ++round) {
    for (std::size_t i = 0; i < streams.size(); ++i)
      voxelizer.voxelize_async(inputs[i], outputs[i].buffers(), streams[i]);
    if (round == 0) warm = voxelizer.bytes_held();
  }
  EXPECT_EQ(voxelizer.bytes_held(), warm);
  for (std::size_t i = 0; i < streams.size(); ++i)
    EXPECT_TRUE(same(outputs[i].read(), expected[i]));
}

TEST_F(CudaStreams, AGraphReplaysWithNewCountsWhateverElseRuns) {
  const Spec spec{.preset = "kitti", .max_pillars = 5000, .fixed_shape = true};
  const std::vector<float> points = random_scan(2000, 4, 1);
  // Too many clouds to describe in the launch itself.
  std::vector<Frame> host(1);
  for (int i = 0; i < 20; ++i) {
    host[0].clouds.emplace_back(Cloud::packed(points, 4)).transform =
        make_pose({1, 0, 0, 0}, {0.1 * i, 0, 0});
  }
  std::vector<Frame> frames = copy_to(gpu, host);
  std::int32_t live = 0;
  const Tensor count = copy_to(gpu, Tensor{&live, ScalarType::int32, {1}});
  frames[0].clouds[0].live_points = count.values<std::int32_t>().data();
  Voxelizer voxelizer(spec, gpu);
  const CallerBuffers out(voxelizer, frames);
  cudaGraphExec_t graph =
      capture([&] { voxelizer.voxelize_async(frames, out.buffers(), streams[0]); });

  const std::vector<float> larger = random_scan(200'000, 4, 2);
  for (const std::int32_t next : {2000, 700, 0}) {
    ASSERT_EQ(cudaMemcpyAsync(count.data, &next, sizeof next, cudaMemcpyHostToDevice, streams[1]),
              cudaSuccess);
    ASSERT_EQ(cudaGraphLaunch(graph, streams[1]), cudaSuccess);
    voxelizer(Cloud::packed(larger, 4), {.stream = streams[0]});
    host[0].clouds[0].width = next;
    EXPECT_TRUE(same(out.read(), reference(spec, host))) << next;
  }
  cudaGraphExecDestroy(graph);
}

TEST_F(CudaStreams, AGraphFillsTheCanvasAfreshAtEachReplay) {
  const Spec spec{.preset = "kitti",
                  .layout = Layout::openpcdet,
                  .dtype = ScalarType::float16,
                  .fixed_shape = true};
  const Encoding encoding{random_encoder(10, {8, 16}, 1), true};
  const std::vector<float> points = random_scan(3000, 4, 1);
  std::vector<Frame> host{Cloud::packed(points, 4)};
  std::vector<Frame> frames = copy_to(gpu, host);
  std::int32_t live = 0;
  const Tensor count = copy_to(gpu, Tensor{&live, ScalarType::int32, {1}});
  frames[0].clouds[0].live_points = count.values<std::int32_t>().data();
  Voxelizer voxelizer(spec, encoding, gpu);
  const CallerBuffers out(voxelizer, frames);
  cudaGraphExec_t graph =
      capture([&] { voxelizer.voxelize_async(frames, out.buffers(), streams[0]); });
  for (const std::int32_t next : {3000, 700, 0}) {
    ASSERT_EQ(cudaMemcpyAsync(count.data, &next, sizeof next, cudaMemcpyHostToDevice, streams[1]),
              cudaSuccess);
    ASSERT_EQ(cudaGraphLaunch(graph, streams[1]), cudaSuccess);
    host[0].clouds[0].width = next;
    host[0].clouds[0].data = host[0].clouds[0].data.first(16 * next);
    EXPECT_TRUE(same(out.read(), reference(spec, host, encoding))) << next;
  }
  cudaGraphExecDestroy(graph);
}

TEST_F(CudaStreams, ScatterCanBeCaptured) {
  std::vector<float> values{1, 2};
  std::vector<std::int32_t> cells{0, 0, 1, 0, -1, -1, -1, -1};
  std::vector<float> dirty(4, 9);
  const Tensor features = copy_to(gpu, Tensor{values.data(), ScalarType::float32, {2, 1}});
  const Tensor coords = copy_to(gpu, Tensor{cells.data(), ScalarType::int32, {2, 4}});
  const Tensor canvas = copy_to(gpu, Tensor{dirty.data(), ScalarType::float32, {1, 1, 2, 2}});
  cudaGraphExec_t graph =
      capture([&] { scatter_async(features, coords, {{2, 2, 1}}, canvas, streams[0]); });
  for (int replay = 0; replay < 2; ++replay)
    ASSERT_EQ(cudaGraphLaunch(graph, streams[0]), cudaSuccess);
  synchronize(gpu);
  EXPECT_TRUE(
      std::ranges::equal(copy_to(Device::cpu(), canvas).values<float>(), std::array{0, 0, 1, 0}));
  cudaGraphExecDestroy(graph);
}

/// Stands in for a TensorRT encoder whose one feature is a pillar's first value.
struct FirstValueEncoder {
  bool setTensorAddress(const char* name, void* address) {
    return (tensors[name] = address) != nullptr;
  }

  bool enqueueV3(Stream stream) {
    return cudaMemcpy2DAsync(tensors.at("pillar_features"), 4, tensors.at("input_features"),
                             32 * 9 * 4, 4, 40'000, cudaMemcpyDeviceToDevice,
                             stream) == cudaSuccess;
  }

  std::map<std::string, void*> tensors;
};

TEST_F(CudaStreams, TheTensorRtExampleFillsTheCanvas) {
  std::vector<float> points{1, 0.1F, 0, 50, -3, 0};
  std::int32_t live = 1;
  const Tensor on_gpu = copy_to(gpu, Tensor{points.data(), ScalarType::float32, {2, 3}});
  const Tensor count = copy_to(gpu, Tensor{&live, ScalarType::int32, {1}});
  Cloud cloud = Cloud::packed(on_gpu.values<const float>(), {"x", "y", "z"}, gpu);
  cloud.live_points = count.values<std::int32_t>().data();
  FirstValueEncoder encoder;
  FrontEnd front_end(encoder, 1);
  // TensorRT wants one ordinary call before a capture.
  front_end.enqueue(cloud, streams[0]);
  synchronize(gpu);
  cudaGraphExec_t graph = capture([&] { front_end.enqueue(cloud, streams[0]); });
  ASSERT_EQ(cudaGraphLaunch(graph, streams[0]), cudaSuccess);
  synchronize(gpu);

  std::vector<float> expected(480 * 480);
  expected[240 * 480 + 243] = 1;
  EXPECT_TRUE(
      std::ranges::equal(copy_to(Device::cpu(), front_end.canvas()).values<float>(), expected));
  cudaGraphExecDestroy(graph);
}

TEST_F(CudaStreams, RunningOutOfMemoryFailsOnlyThatCall) {
  const std::vector<float> points = random_scan(1000, 4, 3);
  const std::vector<Frame> frames{Cloud::packed(points, 4)};
  Voxelizer huge({.preset = "kitti", .max_pillars = 1'000'000'000, .fixed_shape = true}, gpu);
  EXPECT_THROW(huge(frames), ResourceExhausted);
  EXPECT_TRUE(
      same(Voxelizer({.preset = "kitti"}, gpu)(frames), reference({.preset = "kitti"}, frames)));
}

}  // namespace
}  // namespace pillarize::test
