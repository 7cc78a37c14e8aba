#include <atomic>
#include <cstring>
#include <deque>
#include <thread>

#include "harness.hpp"

namespace pillarize::test {
namespace {

struct Way {
  std::string name;
  bool local = false;
  ClientOptions options{};
  Transport transport{};
};

std::ostream& operator<<(std::ostream& out, const Way& way) { return out << way.name; }

class EachTransport : public testing::TestWithParam<Way> {
 protected:
  static Client connect(const TestServer& server, const Spec& spec = kitti) {
    return {GetParam().local ? server.local : server.tcp, spec, GetParam().options};
  }
};

INSTANTIATE_TEST_SUITE_P(Client, EachTransport,
                         testing::Values(Way{"dense", false, {.compact = false}, Transport::dense},
                                         Way{"compact", false, {}, Transport::compact},
                                         Way{"shared", true, {}, Transport::shared_memory}),
                         testing::PrintToStringParamName());

TEST_P(EachTransport, AReplySaysHowItCame) {
  const TestServer server;
  const Scan scan(5000);
  const Reply reply = connect(server)(scan.frame(), {.id = 1'700'000'000'050'000'000});
  EXPECT_TRUE(scan.gives(reply));
  EXPECT_EQ(reply.transport, GetParam().transport);
  EXPECT_EQ(reply.id, 1'700'000'000'050'000'000U);
  EXPECT_GT(reply.timings.decode, 0ns);
  EXPECT_GT(reply.timings.compute, 0ns);
}

TEST_P(EachTransport, AResultOutlivesLaterCallsItsClientAndItsServer) {
  const Scan scan(20'000);
  Reply kept;
  {
    const TestServer server;
    Client client = connect(server);
    kept = client(scan.frame());
    for (unsigned seed = 2; seed < 6; ++seed) client(Scan(20'000, seed).frame());
  }
  EXPECT_TRUE(scan.gives(kept));
}

TEST_P(EachTransport, BigMessagesWorkWithTheDefaults) {
  const TestServer server;
  Client client = connect(server);
  for (const std::size_t points : {262'144, 1'812'500}) {
    const Scan scan(points);
    EXPECT_TRUE(same(client(scan.frame()), Voxelizer(kitti, Device::cpu())(scan.frame())));
  }
}

TEST_P(EachTransport, SubmittedFramesKeepTheirOwnPointsIdsAndErrors) {
  const TestServer server({.limits = {.points = 10'000}});
  Client client = connect(server);
  const auto size_of_frame = [](unsigned i) { return i % 7 == 3 ? 10'001 : 9000 - 300 * i; };
  std::deque<Pending> calls;
  for (unsigned i = 0; i < 25; ++i) {
    calls.push_back(client.submit(Scan(size_of_frame(i), i).frame(), {.id = i}));
  }
  Pending invalid = client.submit(Cloud::packed(Scan(3).values, {"x", "y", "z"}));

  for (unsigned i = 0; i < 25; ++i) {
    if (size_of_frame(i) > 10'000) {
      EXPECT_THAT([&] { calls[i].get(); }, throws<ResourceExhausted>("--max-points=10000"));
      continue;
    }
    const Reply reply = calls[i].get();
    EXPECT_EQ(reply.id, i);
    EXPECT_EQ(reply.transport, GetParam().transport);
    EXPECT_TRUE(Scan(size_of_frame(i), i).gives(reply));
  }
  EXPECT_THAT([&] { invalid.get(); }, throws<InvalidArgument>("intensity"));
  EXPECT_THAT([&] { calls[0].get(); }, throws<InvalidArgument>("already"));
}

TEST_P(EachTransport, PointsMayChangeOnceTheyAreSubmittedEvenIfTheyHaveAnOwner) {
  TestServer server({.workers = 1});
  Client client = connect(server);
  const Scan scan(20'000);
  const auto reused = std::make_shared<Scan>(scan);
  Cloud cloud = reused->frame().clouds[0];
  cloud.owner = reused;
  Pending call = client.submit(cloud);
  std::ranges::fill(reused->values, 0);
  EXPECT_TRUE(scan.gives(call.get()));
}

TEST_P(EachTransport, SubmitWaitsWhileTheWindowIsFull) {
  TestServer server({.workers = 1});
  Client client = connect(server);
  const Scan scan(100);
  std::deque<Pending> calls;
  {
    std::deque<Block> warm;
    for (int i = 0; i < 5; ++i) warm.push_back(client.allocate(scan.bytes().size()));
    warm.clear();
    const Obstruction busy(server);
    for (int i = 0; i < 4; ++i) calls.push_back(client.submit(scan.frame()));
    EXPECT_THROW(client.submit(scan.frame(), {.timeout = 100ms}).get(), DeadlineExceeded);
    EXPECT_TRUE(eventually([&] { return server.load().queued == 4; }));
  }
  for (Pending& call : calls) EXPECT_TRUE(scan.gives(call.get()));
}

TEST_P(EachTransport, AbandonedCallsDisturbNothingAndAPendingOneOutlivesItsClient) {
  const TestServer server;
  const Scan scan(3000);
  Pending last = [&] {
    Client client = connect(server);
    for (unsigned seed = 2; seed < 12; ++seed) client.submit(Scan(3000, seed).frame());
    return client.submit(scan.frame());
  }();
  EXPECT_TRUE(scan.gives(last.get()));
  EXPECT_TRUE(eventually([&] { return server.load().requests + server.load().shared_bytes == 0; }));
}

TEST_P(EachTransport, ThreadsShareOneClient) {
  const TestServer server;
  Client client = connect(server);
  std::vector<std::jthread> threads(8);
  for (unsigned t = 0; t < threads.size(); ++t) {
    threads[t] = std::jthread([&client, t] {
      const Scan scan(1000 + 2500 * t, t);
      const Result expected = Voxelizer(kitti, Device::cpu())(scan.frame());
      for (int i = 0; i < 20; ++i) {
        const Frame frame = scan.frame();
        EXPECT_TRUE(same(i % 2 == 0 ? client(frame) : client.submit(frame).get(), expected));
      }
    });
  }
}

TEST_P(EachTransport, WorkPastItsDeadlineIsSkippedAndTheClientCarriesOn) {
  TestServer server({.metrics = "127.0.0.1:0", .workers = 1});
  Client client = connect(server);
  const Scan scan(100);
  client(scan.frame());
  {
    const Obstruction busy(server);
    EXPECT_THAT([&] { client(scan.frame(), {.timeout = 300ms}); },
                throws<DeadlineExceeded>("300 ms"));
    EXPECT_TRUE(eventually([&] { return server.load().queued == 1; }));
    std::this_thread::sleep_for(300ms);
  }
  EXPECT_TRUE(scan.gives(client(scan.frame())));
  EXPECT_EQ(server.metric("pillarize_requests_total{status=\"DEADLINE_EXCEEDED\"}"), 1);
  EXPECT_EQ(server.metric("pillarize_frames_total"), 2);
}

TEST_P(EachTransport, AStopEndsACall) {
  TestServer server({.workers = 1});
  Client client = connect(server);
  const Obstruction busy(server);
  std::jthread caller([&](const std::stop_token& stop) {
    EXPECT_THAT([&] { client(Scan(10).frame(), {.stop = stop}); },
                throws<ServiceError>("cancelled"));
  });
  EXPECT_TRUE(eventually([&] { return server.load().queued == 1; }));
}

TEST_P(EachTransport, PointsCanBeWrittenIntoTheClientsMemory) {
  const TestServer server;
  Client client = connect(server);
  const Scan first(4000, 1);
  const Scan second(3000, 2);
  const Block block = client.allocate(1 + first.bytes().size());
  std::memcpy(block.get() + 1, first.values.data(), first.bytes().size());
  Cloud in_place = first.frame().clouds[0];
  in_place.data = {block.get() + 1, in_place.data.size()};
  in_place.owner = block;

  const std::array frames{Frame({in_place, second.frame().clouds[0]}), Frame(), Frame(in_place)};
  EXPECT_TRUE(same(client(frames), reference(kitti, frames)));
}

TEST_P(EachTransport, AResultOnAGpuIsRefusedWithTheReason) {
  const TestServer server;
  EXPECT_THAT([&] { connect(server)(Scan(10).frame(), {.output = Device::cuda()}); },
              throws<DeviceUnavailable>(GetParam().local ? "runs on the CPU" : "unix: address"));
}

TEST_P(EachTransport, LivePointsAreRefusedAsInAnyOwningCall) {
  const TestServer server;
  const Scan scan(10);
  const std::int32_t live = 3;
  Frame frame = scan.frame();
  frame.clouds[0].live_points = &live;
  EXPECT_THAT([&] { connect(server)(frame); }, throws<InvalidArgument>("live_points"));
}

TEST_P(EachTransport, AServerThatHasGoneIsNamed) {
  TestServer server;
  Client client = connect(server);
  client(Scan(10).frame());
  server.server.reset();
  EXPECT_THAT([&] { client(Scan(10).frame()); }, throws<Unavailable>(client.address()));
  EXPECT_THAT([&] { client.submit(Scan(10).frame()).get(); },
              throws<Unavailable>(client.address()));
  EXPECT_THAT([&] { check_health(client.address()); }, throws<Unavailable>(client.address()));
}

TEST(Client, WaitsForAServerIfAskedTo) {
  const Folder folder;
  const std::string address = "unix://" + folder / "late";
  std::unique_ptr<server::Server> late;
  const std::jthread starter([&] {
    std::this_thread::sleep_for(600ms);
    late = std::make_unique<server::Server>(server::Config{.listen = {address}});
  });
  const Scan scan(10);
  EXPECT_TRUE(scan.gives(Client(address, kitti, {.wait_for_ready = true})(scan.frame())));
}

TEST(Client, RefusesWhatCannotWorkBeforeItConnects) {
  const Folder folder;
  const std::string address = "unix:" + folder / "none";
  EXPECT_THAT([&] { Client(address, {.preset = "kitty"}); }, throws<InvalidArgument>("kitty"));
  EXPECT_THAT([&] { Client("", kitti); }, throws<InvalidArgument>("empty"));
  EXPECT_THAT([&] { Client(address, kitti, {.tls = Tls{}}); }, throws<InvalidArgument>("no TLS"));
  EXPECT_THAT([&] { Client(address + std::string(99, 'x'), kitti); },
              throws<InvalidArgument>("107 bytes"));
}

TEST(Client, AsksAServerAboutItself) {
  const Spec model{.preset = "kitti", .max_points = 5, .scale = FieldValues{{"intensity", 0.5}}};
  const TestServer server({.models = {{"mine", model}}, .limits = {.frames = 7}});
  for (const std::string& address : {server.tcp, server.local}) {
    check_health(address);
    const ServerInfo info = describe_server(address);
    EXPECT_EQ(info.version, PILLARIZE_SERVER_VERSION);
    EXPECT_EQ(info.device, describe(Device::cpu()));
    EXPECT_EQ(info.presets, preset_names());
    EXPECT_EQ(info.models.at("mine"), model);
    EXPECT_EQ(info.limits.at("max-frames"), 7);
  }
}

TEST(Client, LosesNoCallWhenItsConnectionIsRetired) {
  const TestServer server({.max_connection_seconds = 1});
  Client client(server.tcp, kitti);
  const Scan scan(1000);
  const Result expected = client(scan.frame());
  for (const auto end = std::chrono::steady_clock::now() + 1500ms;
       std::chrono::steady_clock::now() < end;) {
    std::array calls{client.submit(scan.frame()), client.submit(scan.frame())};
    EXPECT_TRUE(same(client(scan.frame()), expected));
    for (Pending& call : calls) EXPECT_TRUE(same(call.get(), expected));
    std::this_thread::sleep_for(5ms);
  }
}

TEST(Client, SpreadsCallsOverReplicasAndLosesNoneWhenOneStops) {
  const server::Config config{.metrics = "127.0.0.1:0"};
  TestServer first(config);
  const TestServer second(config);
  Client client("ipv4:" + first.tcp + "," + second.tcp, kitti);
  const Scan scan(30'000);
  const Result expected = client(scan.frame());
  EXPECT_TRUE(eventually([&] {
    client(scan.frame());
    return std::min(first.metric("pillarize_frames_total"),
                    second.metric("pillarize_frames_total")) > 2;
  }));

  std::atomic<int> calls = 0;
  const std::jthread caller([&](const std::stop_token& stop) {
    for (; !stop.stop_requested(); ++calls) EXPECT_TRUE(same(client(scan.frame()), expected));
  });
  first.server.reset();
  const int before = calls;
  EXPECT_TRUE(eventually([&] { return calls > before + 10; }));
}

}  // namespace
}  // namespace pillarize::test
