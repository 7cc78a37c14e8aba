#include <sys/mman.h>
#include <sys/wait.h>

#include <algorithm>
#include <cstring>
#include <fstream>
#include <random>
#include <thread>

#include "harness.hpp"
#include "pillarize/v1/local.pb.h"
#include "server/cadence.hpp"
#include "transport/local_socket.hpp"
#include "transport/region.hpp"

namespace pillarize::test {
namespace {

/// A client that speaks the protocol itself, and so can get it wrong.
class RawClient {
 public:
  explicit RawClient(const TestServer& server)
      : socket(transport::LocalSocket::connect(server.folder / "socket.shm")) {
    v1::Hello hello;
    EXPECT_TRUE(eventually([&] { return socket.receive(hello); }));
  }

  v1::LocalReply ask(const v1::LocalRequest& request) {
    v1::LocalReply reply;
    EXPECT_TRUE(socket.send(request));
    EXPECT_TRUE(eventually([&] { return socket.receive(reply, &shared); }));
    return reply;
  }

  v1::LocalReply allocate(std::uint64_t bytes) {
    v1::LocalRequest request;
    request.set_allocate(bytes);
    return ask(request);
  }

  static v1::LocalRequest voxelize(std::uint64_t region, std::uint64_t offset, std::uint64_t size) {
    v1::LocalRequest request;
    request.mutable_voxelize()->mutable_spec()->set_preset("kitti");
    v1::Extent& extent = *request.add_points();
    extent.set_region(region);
    extent.set_offset(offset);
    extent.set_size(size);
    return request;
  }

  transport::LocalSocket socket;
  transport::Descriptor shared;
};

std::size_t mapped_regions() {
  std::ifstream maps("/proc/self/maps");
  std::size_t count = 0;
  for (std::string line; std::getline(maps, line);) {
    count += line.find("memfd:pillarize") != std::string::npos ? 1 : 0;
  }
  return count;
}

TEST(SharedMemory, RegionsAreRecycledAndReclaimed) {
  const std::size_t mapped = mapped_regions();
  const TestServer server;
  {
    Client client(server.local, kitti);
    const Scan scan(20'000);
    client(scan.frame());
    const std::size_t bytes = server.load().shared_bytes;
    EXPECT_GT(bytes, 0U);
    for (int i = 0; i < 50; ++i) client(scan.frame());
    EXPECT_EQ(server.load().shared_bytes, bytes);
    EXPECT_EQ(mapped_regions(), mapped + 6);
  }
  EXPECT_TRUE(eventually([&] { return server.load().shared_bytes == 0; }));
  EXPECT_TRUE(eventually([&] { return mapped_regions() == mapped; }));
}

TEST(SharedMemory, AClientThatHoldsItsQuotaGetsCopiesAndOthersDoNot) {
  const TestServer server({.limits = {.client_shared_bytes = 4 << 20}});
  Client client(server.local, kitti);
  std::vector<Reply> held;
  held.reserve(30);
  for (unsigned seed = 0; seed < 30; ++seed) held.push_back(client(Scan(3000, seed).frame()));
  EXPECT_EQ(held.front().transport, Transport::shared_memory);
  EXPECT_EQ(held.back().transport, Transport::compact);
  EXPECT_LE(server.load().shared_bytes, 4U << 20U);
  for (unsigned seed = 0; seed < 30; ++seed) EXPECT_TRUE(Scan(3000, seed).gives(held[seed]));

  const Scan scan(3000);
  EXPECT_EQ(Client(server.local, kitti)(scan.frame()).transport, Transport::shared_memory);
  held.clear();
  EXPECT_EQ(client(scan.frame()).transport, Transport::shared_memory);
}

TEST(SharedMemory, KeepingCoordsKeepsOnlyAFewRegions) {
  const TestServer server;
  Client client(server.local, kitti);
  const Scan scan(3000);
  std::vector<Tensor> kept;
  const auto bytes_after_more = [&] {
    for (int i = 0; i < 30; ++i) kept.push_back(client(scan.frame()).coords);
    return server.load().shared_bytes;
  };
  const std::size_t bytes = bytes_after_more();
  EXPECT_EQ(bytes_after_more(), bytes);
  EXPECT_TRUE(std::ranges::equal(kept.back().bytes(), kept.front().bytes()));
}

TEST(SharedMemory, IdleRegionsMakeWayForOtherSizes) {
  const std::size_t mapped = mapped_regions();
  const TestServer server({.limits = {.client_shared_bytes = 8 << 20}});
  Client client(server.local, {.preset = "kitti", .max_points = 1});
  for (std::size_t points = 1000; points < 300'000; points = points * 3 / 2) {
    EXPECT_EQ(client(Scan(points).frame()).transport, Transport::shared_memory) << points;
  }
  EXPECT_LE(mapped_regions(), mapped + 18);
}

TEST(SharedMemory, WhatCannotFitAPacketOrTheQuotaGoesByGrpc) {
  const TestServer server({.limits = {.client_shared_bytes = 1 << 20}});
  Client client(server.local, kitti);
  const Scan small(2);
  const Scan large(100'000);
  for (const auto& frames : {std::vector(1000, small.frame()), std::vector{large.frame()}}) {
    const Reply reply = client(frames);
    EXPECT_EQ(reply.transport, Transport::compact);
    EXPECT_TRUE(same(reply, reference(kitti, frames)));
  }
}

TEST(SharedMemory, BothSocketsArePrivateByDefault) {
  const TestServer server;
  for (const char* name : {"socket", "socket.shm"}) {
    EXPECT_EQ(std::filesystem::status(server.folder / name).permissions(),
              std::filesystem::perms(0600));
  }
}

TEST(SharedMemory, ARegionIsSealedAndNeverHoldsAnotherClientsData) {
  const TestServer server;
  Client(server.local, kitti)(Scan(20'000).frame());
  RawClient raw(server);
  const v1::LocalReply reply = raw.allocate(320'000);
  EXPECT_NE(::ftruncate(raw.shared.get(), 0), 0);
  EXPECT_NE(::ftruncate(raw.shared.get(), 1 << 30), 0);
  const transport::Region region =
      transport::open_region(raw.shared, reply.region_bytes(), Device::cpu());
  EXPECT_EQ(std::count(region.memory.get(), region.memory.get() + region.bytes, std::byte{0}),
            static_cast<std::ptrdiff_t>(region.bytes));
}

TEST(SharedMemory, TheSdkMapsNothingThatCouldShrink) {
  const transport::Descriptor unsealed(::memfd_create("unsealed", MFD_CLOEXEC));
  ASSERT_EQ(::ftruncate(unsealed.get(), 4096), 0);
  EXPECT_THROW(transport::open_region(unsealed, 4096, Device::cpu()), ServiceError);
  transport::Descriptor sealed;
  transport::create_region(4096, Device::cpu(), sealed);
  EXPECT_THROW(transport::open_region(sealed, 8192, Device::cpu()), ServiceError);
}

TEST(SharedMemory, AClientCanNameOnlyItsOwnBytes) {
  const TestServer server;
  RawClient owner(server);
  RawClient other(server);
  const v1::LocalReply lent = owner.allocate(1600);
  const auto error_of = [](RawClient& client, const v1::LocalRequest& request) {
    return client.ask(request).reply().error().message();
  };
  const auto voxelize = RawClient::voxelize;
  EXPECT_THAT(error_of(other, voxelize(lent.region(), 0, 1600)), HasSubstr("no region"));
  EXPECT_THAT(error_of(owner, voxelize(lent.region(), lent.region_bytes() - 15, 16)),
              HasSubstr("past the end"));
  EXPECT_THAT(error_of(owner, voxelize(lent.region(), UINT64_MAX - 15, 32)),
              HasSubstr("past the end"));
  EXPECT_EQ(error_of(owner, voxelize(lent.region(), lent.region_bytes() - 16, 16)), "");

  v1::LocalRequest after_release = voxelize(lent.region(), 0, 1600);
  after_release.add_release(lent.region());
  after_release.add_forget(12345);
  EXPECT_THAT(error_of(owner, after_release), HasSubstr("no region"));
  EXPECT_TRUE(owner.allocate(UINT64_MAX).no_room());
}

TEST(SharedMemory, AClientThatSendsNonsenseOrNeverReadsHarmsOnlyItself) {
  const TestServer server({.limits = {.client_shared_bytes = 8 << 20}});
  RawClient deaf(server);
  const v1::LocalRequest request = RawClient::voxelize(deaf.allocate(16).region(), 0, 16);
  int sent = 0;
  for (int stalls = 0; stalls < 50 && sent < 100'000;) {
    if (deaf.socket.send(request)) {
      ++sent;
      stalls = 0;
    } else {
      ++stalls;
      std::this_thread::sleep_for(2ms);
    }
  }
  EXPECT_LT(sent, 100'000);

  RawClient garbled(server);
  ASSERT_EQ(::write(garbled.socket.fd(), "\xff\xff\xff", 3), 3);
  v1::LocalReply reply;
  EXPECT_THROW(eventually([&] { return garbled.socket.receive(reply); }), Unavailable);

  const Scan scan(1000);
  EXPECT_TRUE(scan.gives(Client(server.local, kitti)(scan.frame())));
  deaf.socket.shut_down();
  EXPECT_TRUE(eventually([&] { return server.load().shared_bytes + server.load().requests == 0; }));
}

TEST(SharedMemory, ScribblingMidCallSpoilsOnlyTheScribblersResult) {
  const TestServer server({.workers = 1});
  RawClient raw(server);
  const auto map = [&](const v1::LocalReply& reply) {
    return transport::open_region(raw.shared, reply.region_bytes(), Device::cpu());
  };
  const Scan scan(30'000);
  const std::string points = scan.bytes();
  const v1::LocalReply lent = raw.allocate(points.size());
  const transport::Region input = map(lent);
  std::memcpy(input.memory.get(), points.data(), points.size());
  v1::LocalRequest request = RawClient::voxelize(lent.region(), 0, points.size());
  v1::LocalReply reply = raw.ask(request);
  const transport::Region output = map(reply);

  const std::jthread scribbler([&](const std::stop_token& stop) {
    std::mt19937 random(1);
    while (!stop.stop_requested()) {
      reinterpret_cast<volatile float*>(input.memory.get())[random() % scan.values.size()] =
          static_cast<float>(random() % 200) - 100;
      reinterpret_cast<volatile std::uint32_t*>(
          output.memory.get())[random() % (output.bytes / 4)] = random();
    }
  });
  Client client(server.local, kitti);
  const Result expected = reference(kitti, std::array{scan.frame()});
  for (int i = 0; i < 50; ++i) {
    request.clear_release();
    request.add_release(reply.region());
    reply = raw.ask(request);
    EXPECT_FALSE(reply.reply().has_error());
    EXPECT_TRUE(same(client(scan.frame()), expected));
  }
}

TEST(SharedMemory, AThreadPollsJustAfterACallAndAroundTheNextBeat) {
  const auto start = wire::Clock::now();
  server::Cadence cadence;
  const auto sleep_at = [&](auto time) { return cadence.time_to_sleep(start + time); };
  cadence.record_request(start);
  EXPECT_EQ(sleep_at(500us), 0s);
  EXPECT_GT(sleep_at(2ms), 1s);
  cadence.record_request(start + 160ms);
  cadence.record_reply(start + 163ms);
  EXPECT_EQ(sleep_at(163500us), 0s);
  EXPECT_EQ(sleep_at(170ms), 140ms);
  EXPECT_EQ(sleep_at(311ms), 0s);
  EXPECT_EQ(sleep_at(329ms), 0s);
  EXPECT_EQ(sleep_at(331ms), wire::Clock::duration::max());
}

TEST(SharedMemory, MoreClientsThanMayPollAreAllServed) {
  const TestServer server({.pollers = 1});
  const Scan scan(1000);
  std::array clients{Client(server.local, kitti), Client(server.local, kitti)};
  for (int i = 0; i < 20; ++i) {
    EXPECT_TRUE(scan.gives(clients[i % 2](scan.frame())));
    std::this_thread::sleep_for(i / 4 * 1ms);
  }
}

TEST(Fork, AChildIsRefusedAtOnceAndKeepsTheResultsThatItHolds) {
  const TestServer server;
  const Scan scan(5000);
  for (const std::string& address : {server.tcp, server.local}) {
    auto client = std::make_unique<Client>(address, kitti);
    Reply held = (*client)(scan.frame());
    const std::string before = digest(held.voxels);
    auto pending = std::make_unique<Pending>(client->submit(scan.frame()));
    const std::string go = server.folder / ("go" + std::string(name_of(held.transport)));
    const std::string copy(static_cast<char*>(held.voxels.data), held.voxels.bytes().size());
    const auto refuses = [](const auto& call) {
      return testing::Value(call, throws<UsedAfterFork>("spawn"));
    };

    const pid_t child = ::fork();
    if (child == 0) {
      ::alarm(30);
      while (::access(go.c_str(), F_OK) != 0) ::usleep(1000);
      const bool right = std::memcmp(held.voxels.data, copy.data(), copy.size()) == 0 &&
                         refuses([&] { (*client)(scan.frame()); }) &&
                         refuses([&] { pending->get(); }) &&
                         refuses([&] { Client(address, kitti).submit(scan.frame()); }) &&
                         refuses([&] { check_health(address); });
      held = {};
      pending.reset();
      client.reset();
      ::_exit(right ? 0 : 1);
    }
    held = {};
    EXPECT_TRUE(scan.gives(pending->get()));
    for (unsigned seed = 2; seed < 6; ++seed) (*client)(Scan(5000, seed).frame());
    std::ofstream{go}.close();
    int status = -1;
    ::waitpid(child, &status, 0);
    EXPECT_EQ(status, 0);
    EXPECT_EQ(digest((*client)(scan.frame()).voxels), before);
  }
}

}  // namespace
}  // namespace pillarize::test
