// A server on a GPU, in a process of its own.

#include <cuda_runtime_api.h>

#include <csignal>
#include <cstdlib>
#include <deque>
#include <future>

#include "harness.hpp"
#include "pillarize/cuda_support.hpp"
#include "server/engine.hpp"
#include "support/device_memory.hpp"
#include "support/environment.hpp"
#include "support/golden.hpp"
#include "transport/gpu.hpp"

namespace pillarize::test {
namespace {

std::size_t free_device_bytes() {
  std::size_t free = 0;
  std::size_t total = 0;
  EXPECT_EQ(cudaMemGetInfo(&free, &total), cudaSuccess);
  return free;
}

class Gpu : public testing::Test {
 protected:
  void SetUp() override { SKIP_WITHOUT_GPU(); }

  Client start(std::vector<std::string> flags = {}, const Spec& spec = kitti) {
    flags.emplace_back("--device=cuda");
    server.emplace("unix:" + folder / "socket", flags);
    return {server->address, spec};
  }

  Folder folder;
  std::optional<ServerProcess> server;
  const RequestOptions to_gpu{.output = Device::cuda()};
  const Scan scan{30'000};
};

TEST_F(Gpu, ADeviceResultOutlivesLaterCallsAndAKilledServer) {
  Client client = start();
  const Reply kept = client(scan.frame(), to_gpu);
  EXPECT_EQ(kept.transport, Transport::device_memory);
  EXPECT_EQ(kept.voxels.device, Device::cuda());
  std::deque<Pending> calls;
  for (unsigned seed = 2; seed < 12; ++seed) {
    calls.push_back(client.submit(Scan(30'000, seed).frame(), to_gpu));
  }
  for (unsigned seed = 2; seed < 12; ++seed) {
    EXPECT_TRUE(Scan(30'000, seed).gives(copy_to(Device::cpu(), calls[seed - 2].get())));
  }
  server.reset();
  EXPECT_THROW(client(scan.frame(), to_gpu), Unavailable);
  EXPECT_TRUE(scan.gives(copy_to(Device::cpu(), kept)));
}

TEST(CudaErrors, ThoseThatNeedARestartAreFatal) {
  constexpr int contained = 226;
  for (const int error :
       {contained, int{cudaErrorMpsClientTerminated}, int{cudaErrorExternalDevice}}) {
    EXPECT_THROW(cuda::fail(error, "testing"), DeviceLost) << error;
  }
}

TEST_F(Gpu, DevicePointsGoByEveryPathAndInTheirStreamsOrder) {
  const ServerProcess cpu("unix:" + folder / "cpu");
  Client shared = start();
  Client grpc(server->address, kitti, {.shared_memory = false});
  Client elsewhere(cpu.address, kitti);
  const Block memory = Pool(Pool::Kind::device, Device::cuda())(scan.bytes().size());
  const Block pinned = Pool(Pool::Kind::pinned, Device::cuda())(scan.bytes().size());
  std::ranges::copy(scan.values, reinterpret_cast<float*>(pinned.get()));
  const Frame frame = Cloud::packed({reinterpret_cast<float*>(memory.get()), scan.values.size()}, 4,
                                    Device::cuda());
  cudaStream_t stream = nullptr;
  ASSERT_EQ(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking), cudaSuccess);

  for (const auto& [client, output] : {std::pair{&shared, Device::cuda()},
                                       {&shared, Device::cpu()},
                                       {&grpc, Device::cpu()},
                                       {&elsewhere, Device::cpu()}}) {
    const RequestOptions options{.output = output, .points_stream = stream};
    for (const bool streamed : {false, true}) {
      cudaMemsetAsync(memory.get(), 0, scan.bytes().size(), stream);
      cudaLaunchHostFunc(stream, [](void*) { std::this_thread::sleep_for(20ms); }, nullptr);
      cudaMemcpyAsync(memory.get(), pinned.get(), scan.bytes().size(), cudaMemcpyDefault, stream);
      const Reply reply =
          streamed ? client->submit(frame, options).get() : (*client)(frame, options);
      EXPECT_TRUE(scan.gives(copy_to(Device::cpu(), reply)));
    }
  }
  EXPECT_EQ(shared(std::array{Frame(), frame, frame}).stats[2].points, 30'000);
  cudaStreamDestroy(stream);
}

TEST_F(Gpu, PointsOnTheServersGpuUseNoHostMemory) {
  Client client = start();
  const Block memory = transport::gpu::upload(scan.frame().clouds[0].data, Device::cuda());
  const Frame frame = Cloud::packed({reinterpret_cast<float*>(memory.get()), scan.values.size()}, 4,
                                    Device::cuda());
  EXPECT_TRUE(scan.gives(copy_to(Device::cpu(), client(frame, to_gpu))));
  EXPECT_THAT(read_file("/proc/" + std::to_string(server->pid()) + "/maps"),
              testing::Not(HasSubstr("memfd:pillarize")));

  Cloud in_place = frame.clouds[0];
  const Block block = client.allocate(in_place.data.size(), Device::cuda());
  transport::gpu::copy(block.get(), Device::cuda(), in_place.data, Device::cuda());
  in_place.data = {block.get(), in_place.data.size()};
  in_place.owner = block;
  EXPECT_TRUE(scan.gives(client(in_place)));

  // A quota with room for the points and none for the result sends them on over gRPC.
  server.reset();
  const Reply copied = start({"--max-client-shared-bytes=3MiB"})(frame, to_gpu);
  EXPECT_EQ(copied.transport, Transport::compact);
  EXPECT_TRUE(scan.gives(copy_to(Device::cpu(), copied)));
}

TEST_F(Gpu, AnIdleClientKeepsLittleDeviceMemory) {
  Client client = start({}, {.preset = "kitti", .max_points = 128, .fixed_shape = true});
  client(scan.frame(), to_gpu);
  const std::size_t before = free_device_bytes();
  std::deque<Reply> held;
  while (held.size() < 10) held.push_back(client(scan.frame(), to_gpu));
  EXPECT_LT(free_device_bytes(), before - (700U << 20U));
  held.clear();
  EXPECT_TRUE(eventually([&] { return free_device_bytes() > before - (400U << 20U); }));
}

TEST_F(Gpu, ADroppedResultIsNotReusedBeforeItsStreamHasReadIt) {
  Client client = start();
  cudaStream_t stream = nullptr;
  ASSERT_EQ(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking), cudaSuccess);
  const RequestOptions options{.output = Device::cuda(), .stream = stream};
  {
    // Importing a region may wait for the whole device, so those that are needed come first.
    const std::array warm{client(scan.frame(), options), client(scan.frame(), options)};
  }
  Reply reply = client(scan.frame(), options);
  const void* dropped = reply.voxels.data;

  std::promise<void> release;
  std::future<void> released = release.get_future();
  cudaLaunchHostFunc(
      stream, [](void* gate) { static_cast<std::future<void>*>(gate)->wait_for(10s); }, &released);
  reply = {};
  const RequestOptions unread{.output = Device::cuda(), .stream = cudaStreamPerThread};
  for (int i = 0; i < 5; ++i) EXPECT_NE(client(scan.frame(), unread).voxels.data, dropped);
  release.set_value();
  ASSERT_EQ(cudaStreamSynchronize(stream), cudaSuccess);
  const std::array both{client(scan.frame(), to_gpu), client(scan.frame(), to_gpu)};
  EXPECT_THAT(dropped, testing::AnyOf(both[0].voxels.data, both[1].voxels.data));
  cudaStreamDestroy(stream);
}

TEST_F(Gpu, WithoutAStreamADroppedResultWaitsForAnyReader) {
  Client client = start();
  cudaStream_t stream = nullptr;
  ASSERT_EQ(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking), cudaSuccess);
  Reply reply = client(scan.frame(), to_gpu);
  cudaLaunchHostFunc(stream, [](void*) { std::this_thread::sleep_for(200ms); }, nullptr);
  reply = {};
  EXPECT_EQ(cudaStreamQuery(stream), cudaSuccess);
  cudaStreamDestroy(stream);
}

TEST_F(Gpu, AClientThatHoldsItsQuotaGetsCopiesOnTheGpu) {
  Client client = start({"--max-client-shared-bytes=32MiB"});
  std::deque<Reply> held;
  while (held.size() < 20) held.push_back(client(scan.frame(), to_gpu));
  EXPECT_EQ(held.front().transport, Transport::device_memory);
  EXPECT_EQ(held.back().transport, Transport::compact);
  EXPECT_EQ(held.back().voxels.device, Device::cuda());
  EXPECT_TRUE(scan.gives(copy_to(Device::cpu(), held.back())));
}

TEST_F(Gpu, DeviceMemoryIsReclaimedWithItsClient) {
  const Spec large{.preset = "kitti", .max_points = 256, .fixed_shape = true};
  start()(scan.frame());
  const std::size_t before = free_device_bytes();
  {
    Client client(server->address, large);
    std::deque<Reply> held;
    while (held.size() < 4) held.push_back(client(scan.frame(), to_gpu));
    EXPECT_LT(free_device_bytes(), before - (600U << 20U));
  }
  EXPECT_TRUE(eventually([&] { return free_device_bytes() > before - (100U << 20U); }));
}

TEST_F(Gpu, RunningOutOfDeviceMemoryFailsOnlyThatRequest) {
  Client small = start();
  Client large(server->address, {.preset = "kitti", .max_points = 1000, .fixed_shape = true});
  small(scan.frame());
  void* hog = nullptr;
  ASSERT_EQ(cudaMalloc(&hog, free_device_bytes() - (std::size_t{300} << 20U)), cudaSuccess);
  EXPECT_THROW(large(scan.frame(), to_gpu), ResourceExhausted);
  EXPECT_TRUE(scan.gives(small(scan.frame())));
  check_health(server->address);
  cudaFree(hog);
  EXPECT_EQ(large(scan.frame(), to_gpu).voxels.shape[0], 40'000);
  server->signal(SIGTERM);
  EXPECT_EQ(server->wait(), 0);
}

/// Has a kernel write its result to an address that is not mapped, which poisons the context.
bool survives_a_real_fault() {
  bool reported = false;
  const TestServer server({.device = Device::cuda(), .workers = 1}, [&] { reported = true; });
  const Scan scan(1000);
  Client client(server.local, kitti);
  const Reply before = client(scan.frame());
  const CallOptions astray{.output = Device::cuda(), .allocator = [](std::size_t) {
                             return Block(Block(), reinterpret_cast<std::byte*>(256));
                           }};
  server.server->engine().submit({
      .decode =
          [&](auto&) { return server::DecodedRequest{resolve(kitti), {scan.frame()}, astray}; },
      .done = [](const server::Outcome&) {},
      .may_block = true,
  });
  return reported && scan.gives(before) &&
         testing::Value([&] { check_health(server.tcp); }, testing::Throws<Unavailable>()) &&
         testing::Value([&] { client(scan.frame()); }, testing::Throws<Unavailable>());
}

TEST_F(Gpu, AFatalErrorFailsHealthAndLetsTheServerStop) {
  GTEST_FLAG_SET(death_test_style, "threadsafe");
  EXPECT_EXIT(std::_Exit(survives_a_real_fault() ? 0 : 1), testing::ExitedWithCode(0),
              "cannot be used again");
}

TEST_F(Gpu, AGpuThatIsNotThereIsNamed) {
  EXPECT_THAT([&] { start()(scan.frame(), {.output = Device::cuda(99)}); },
              throws<DeviceUnavailable>("cannot be left on cuda:99"));
}

}  // namespace
}  // namespace pillarize::test
