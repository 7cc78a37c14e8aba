#include <atomic>
#include <future>
#include <thread>

#include "harness.hpp"
#include "server/config.hpp"
#include "server/engine.hpp"

namespace pillarize::test {
namespace {

const server::Config with_metrics{.metrics = "127.0.0.1:0"};

/// Runs a request whose result's memory fails with `E`, as a GPU's can, and gives its status.
template <typename E>
wire::Code fail_with(const TestServer& server) {
  const Scan scan(10);
  const Allocator failing = [](std::size_t) -> Block { throw E("injected"); };
  wire::Code code{};
  server.server->engine().submit({
      .decode =
          [&](auto&) {
            return server::DecodedRequest{resolve(kitti), {scan.frame()}, {.allocator = failing}};
          },
      .done = [&](const server::Outcome& outcome) { code = outcome.status.code; },
      .may_block = true,
  });
  return code;
}

TEST(Limits, EachIsNamedAndLetsItsOwnValueThrough) {
  const TestServer server({.limits = {.request_bytes = 100'000,
                                      .points = 5000,
                                      .frames = 3,
                                      .fields = 5,
                                      .output_bytes = 4 << 20}});
  const Scan scan(5000);
  for (const std::string& address : {server.tcp, server.local}) {
    Client client(address, kitti);
    const auto refused = throws<ResourceExhausted>;
    EXPECT_THAT([&] { client(Scan(7000).frame()); }, refused("--max-request-bytes"));
    EXPECT_THAT([&] { client.submit(Scan(7000).frame()).get(); }, refused("--max-request-bytes"));
    EXPECT_THAT([&] { client(Scan(5001).frame()); }, refused("--max-points=5000"));
    EXPECT_THAT([&] { client(std::vector<Frame>(4)); }, refused("--max-frames=3"));
    const Scan six(6);
    Cloud wide = six.frame().clouds[0];
    wide.fields = {{"x", 0}, {"y", 4}, {"z", 8}, {"intensity", 12}, {"a", 12}, {"b", 12}};
    EXPECT_THAT([&] { client(wide); }, refused("--max-fields=5"));
    EXPECT_THAT([&] { Client(address, {.preset = "kitti", .fixed_shape = true})(Frame()); },
                refused("--max-output-bytes=4194304"));
    EXPECT_TRUE(scan.gives(client.submit(scan.frame()).get()));
    EXPECT_EQ(client(std::vector<Frame>(3)).stats.size(), 3U);
  }
}

TEST(Limits, ARequestThatCouldNeverFitIsNotCalledOverload) {
  const TestServer server({.limits = {.memory_bytes = 1 << 20}});
  EXPECT_THAT([&] { Client(server.tcp, kitti)(Scan(100'000).frame()); },
              throws<ResourceExhausted>("--max-memory-bytes=1048576"));
}

TEST(Limits, FilledFieldsCountAsMemory) {
  const TestServer server({.limits = {.memory_bytes = 8 << 20}});
  const Scan scan(50'000);
  Spec spec{.preset = "kitti",
            .max_pillars = 1,
            .fields = resolve(kitti).fields,
            .layout = Layout::mean,
            .fill = FieldValues()};
  EXPECT_EQ(Client(server.tcp, spec)(scan.frame()).stats[0].points, 50'000);
  for (int i = 0; i < 60; ++i) (*spec.fill)[spec.fields->emplace_back("f" + std::to_string(i))] = 1;
  EXPECT_THAT([&] { Client(server.tcp, spec)(scan.frame()); },
              throws<ResourceExhausted>("--max-memory-bytes"));
}

TEST(Limits, OverloadIsRefusedWithoutWaitingRetriedAndRecoveredFrom) {
  TestServer server({.metrics = "127.0.0.1:0", .workers = 1, .limits = {.requests = 1}});
  const auto refusals = [&] {
    return server.metric("pillarize_requests_total{status=\"UNAVAILABLE\"}");
  };
  // Far past gRPC's default retry buffer.
  const Scan scan(100'000);
  Client client(server.tcp, kitti);
  {
    const Obstruction busy(server);
    EXPECT_THAT([&] { client(scan.frame()); }, throws<Unavailable>("--max-requests=1"));
    EXPECT_EQ(refusals(), 5);
  }
  EXPECT_TRUE(scan.gives(client(scan.frame())));

  for (const std::string& address : {server.tcp, server.local}) {
    ASSERT_TRUE(eventually([&] { return server.load().requests == 0; }));
    const double before = refusals();
    auto busy = std::make_unique<Obstruction>(server);
    Pending call = Client(address, kitti).submit(scan.frame());
    EXPECT_TRUE(eventually([&] { return refusals() > before; }));
    busy.reset();
    EXPECT_TRUE(scan.gives(call.get()));
  }
}

TEST(Limits, ALoneCallDoesNotWaitForANeighboursWholeBacklog) {
  TestServer server({.workers = 1});
  std::string order;
  std::counting_semaphore<> done(0);
  {
    const Obstruction busy(server);
    for (const char client : std::string("aaaas")) {
      server.server->engine().submit(
          {.client = {client},
           .decode = [](auto&) { return server::DecodedRequest{resolve(kitti)}; },
           .done = [&, client](const auto&) { order += client, done.release(); }});
    }
  }
  for (int i = 0; i < 5; ++i) done.acquire();
  EXPECT_EQ(order, "saaaa");
}

TEST(Limits, ConnectionsPastTheLimitAreClosedUntilOneEnds) {
  const TestServer server({.metrics = "127.0.0.1:0", .limits = {.connections = 2}});
  const Scan scan(10);
  for (const std::string& address : {server.tcp, server.local}) {
    std::vector<Client> clients;
    for (int i = 0; i < 2; ++i) {
      clients.emplace_back(address, kitti, ClientOptions{.wait_for_ready = true});
      EXPECT_TRUE(eventually([&] {
        return address == server.tcp ? clients.back()(scan.frame()).voxels.present()
                                     : clients.back().allocate(1) && server.load().shared_bytes > 0;
      }));
    }
    EXPECT_THROW(Client(server.tcp, kitti)(scan.frame()), Unavailable);
    clients.clear();
    EXPECT_TRUE(scan.gives(Client(server.tcp, kitti, {.wait_for_ready = true})(scan.frame())));
    std::this_thread::sleep_for(200ms);
  }
  EXPECT_GT(server.metric("pillarize_connections_refused_total"), 0);
}

TEST(Limits, WorkspacesAreDroppedPastTheirNumberAndTheirSize) {
  const Scan scan(20'000);
  const auto after_specs = [&](server::Limits limits, int specs) {
    const TestServer server({.workers = 1, .limits = limits});
    for (int i = 1; i <= specs; ++i) {
      const Spec spec{.preset = "kitti", .max_pillars = 30'000 + i};
      EXPECT_TRUE(scan.gives(Client(server.local, spec)(scan.frame()), spec));
    }
    return server.load().workspace_bytes;
  };
  const std::size_t one = after_specs({.workspaces = 1}, 1);
  ASSERT_GT(one, 0U);
  EXPECT_EQ(after_specs({.workspaces = 2}, 6), 2 * one);
  EXPECT_EQ(after_specs({.workspace_bytes = static_cast<std::int64_t>(3 * one)}, 6), 3 * one);
}

TEST(Limits, TheDefaultsFitAContainer) {
  const Folder group;
  const auto within = [&](const std::string& cpu, const std::string& memory) {
    std::ignore = group.write("cpu.max", cpu);
    std::ignore = group.write("memory.max", memory);
    return server::defaults_within(group / "");
  };
  const server::Config usual;
  for (const server::Config& free :
       {server::defaults_within(group / "absent"), within("max 100000\n", "max\n"),
        within("9900000 100000\n", "1099511627776\n")}) {
    EXPECT_EQ(free.cpu_workers, usual.cpu_workers);
    EXPECT_EQ(free.limits.memory_bytes, usual.limits.memory_bytes);
  }
  const server::Config small = within("50000 100000\n", "1073741824\n");
  EXPECT_EQ(small.cpu_workers, 1);
  EXPECT_EQ(small.limits.memory_bytes, 256 << 20);
  EXPECT_EQ(small.limits.shared_bytes, 256 << 20);
  EXPECT_EQ(small.limits.request_bytes, 128 << 20);
  EXPECT_EQ(small.limits.workspace_bytes, 128 << 20);
}

TEST(Faults, RunningOutOfMemoryFailsOnlyThatRequest) {
  const TestServer server;
  EXPECT_EQ(fail_with<ResourceExhausted>(server), wire::Code::resource_exhausted);
  EXPECT_EQ(fail_with<DeviceError>(server), wire::Code::internal);
  check_health(server.tcp);
  const Scan scan(100);
  EXPECT_TRUE(scan.gives(Client(server.tcp, kitti)(scan.frame())));
}

TEST(Faults, ALostGpuFailsHealthAndSendsCallsElsewhere) {
  std::atomic<int> reports = 0;
  const TestServer server({}, [&] { ++reports; });
  const TestServer other;
  EXPECT_EQ(fail_with<DeviceLost>(server), wire::Code::unavailable);
  EXPECT_EQ(reports, 1);
  EXPECT_THROW(check_health(server.tcp), Unavailable);
  const Scan scan(100);
  Client client("ipv4:" + server.tcp + "," + other.tcp, kitti);
  for (int i = 0; i < 10; ++i) EXPECT_TRUE(scan.gives(client(scan.frame())));
}

TEST(Stopping, RequestsInHandAreAnswered) {
  const Scan scan(50'000);
  for (const auto address : {&TestServer::tcp, &TestServer::local}) {
    TestServer server({.workers = 1});
    const server::Engine& engine = server.server->engine();
    Client client(server.*address, kitti);
    std::jthread stopper;
    auto busy = std::make_unique<Obstruction>(server);
    Pending streamed = client.submit(scan.frame());
    ASSERT_TRUE(eventually([&] { return engine.load().queued == 1; }));
    auto unary = std::async(std::launch::async,
                            [&] { return Client(server.*address, kitti)(scan.frame()); });
    ASSERT_TRUE(eventually([&] { return engine.load().queued == 2; }));

    stopper = std::jthread([&] { server.server.reset(); });
    EXPECT_TRUE(eventually([&] { return !engine.is_open(); }));
    busy.reset();
    stopper.join();
    EXPECT_TRUE(scan.gives(streamed.get()));
    EXPECT_TRUE(scan.gives(unary.get()));
  }
}

TEST(Metrics, CountRequestsStagesDroppedPointsAndMemory) {
  const TestServer server(with_metrics);
  const Scan scan(30'000);
  const Spec spec{.preset = "kitti", .max_points = 2, .max_pillars = 500};
  Client client(server.local, spec);
  const Stats stats = client(scan.frame()).stats[0];
  Client(server.tcp, spec)(scan.frame());
  EXPECT_THROW(client(std::vector<Frame>(2000)), ResourceExhausted);

  EXPECT_EQ(server.metric("pillarize_requests_total{status=\"OK\"}"), 2);
  EXPECT_EQ(server.metric("pillarize_requests_total{status=\"RESOURCE_EXHAUSTED\"}"), 1);
  EXPECT_EQ(server.metric("pillarize_stage_seconds_count{stage=\"queue\"}"), 2);
  EXPECT_GT(server.metric("pillarize_stage_seconds_sum{stage=\"compute\"}"), 0);
  EXPECT_EQ(server.metric("pillarize_points_total"), 60'000);
  ASSERT_GT(stats.over_max_pillars, 0);
  EXPECT_EQ(server.metric("pillarize_points_dropped_total{reason=\"over_max_pillars\"}"),
            2 * stats.over_max_pillars);
  EXPECT_EQ(server.metric("pillarize_queue_depth"), 0);
  EXPECT_GT(server.metric("pillarize_memory_bytes{kind=\"shared\"}"), 480'000);
}

}  // namespace
}  // namespace pillarize::test
