// Three replicas behind the SDK's round-robin. PILLARIZE_REPLICA_ROUNDS sets the length.

#include <array>
#include <atomic>
#include <csignal>
#include <iostream>
#include <optional>
#include <thread>

#include "load.hpp"

namespace pillarize::test {
namespace {

const std::string answered = R"(pillarize_requests_total{status="OK"})";

class Replicas : public testing::Test {
 protected:
  Replicas() {
    for (auto& replica : replicas) target += replica.emplace("127.0.0.1:0").address + ",";
    target.pop_back();
  }

  /// Each request is far past gRPC's default retry buffer.
  void keep_calling(const std::stop_token& stop, bool streamed, bool compact) {
    Client client(target, kitti, {.compact = compact});
    while (!stop.stop_requested()) {
      try {
        std::vector<Pending> pending;
        for (const Case& each : cases) {
          if (streamed) pending.push_back(client.submit(each.job.frames));
        }
        for (std::size_t i = 0; i < cases.size(); ++i, ++calls) {
          EXPECT_TRUE(
              same(streamed ? pending[i].get() : client(cases[i].job.frames), cases[i].expected));
        }
      } catch (const Error& error) {
        ADD_FAILURE() << error.what();
      }
    }
  }

  [[nodiscard]] bool all_have_work() const {
    return std::ranges::all_of(replicas, [](const auto& replica) {
      const double before = replica->metric(answered);
      return eventually([&] { return replica->metric(answered) > before + 3; });
    });
  }

  [[nodiscard]] bool calls_go_on() const {
    return eventually([&, before = calls.load()] { return calls > before + 30; });
  }

  void restart(std::optional<WatchedServer>& replica) {
    const std::string address = replica->address;
    replica.emplace(address);
  }

  const std::array<Case, 3> cases{{{kitti, random_scan(120'000, 4, 1)},
                                   {kitti, random_scan(60'000, 4, 2)},
                                   {kitti, random_scan(30'000, 4, 3)}}};
  std::array<std::optional<WatchedServer>, 3> replicas;
  std::string target = "ipv4:";
  std::atomic<std::int64_t> calls = 0;
};

TEST_F(Replicas, NoCallFailsWhileOneIsKilledAndAnotherRestarted) {
  std::vector<std::jthread> callers;
  for (const bool streamed : {false, true}) {
    for (const bool compact : {false, true}) {
      callers.emplace_back(
          [=, this](const std::stop_token& stop) { keep_calling(stop, streamed, compact); });
    }
  }

  const auto rounds = setting("PILLARIZE_REPLICA_ROUNDS", 2);
  for (std::int64_t round = 0; round < rounds; ++round) {
    auto& killed = replicas[round % 3];
    auto& drained = replicas[(round + 1) % 3];
    ASSERT_TRUE(all_have_work());
    killed->signal(SIGKILL);
    EXPECT_EQ(killed->wait(), -SIGKILL);
    ASSERT_TRUE(calls_go_on());
    drained->signal(SIGTERM);
    EXPECT_EQ(drained->wait(), 0);
    ASSERT_TRUE(calls_go_on());
    restart(drained);
    restart(killed);
  }
  EXPECT_TRUE(all_have_work());
  callers.clear();
  std::cout << calls << " calls through " << rounds << " kills and " << rounds << " restarts\n";
}

}  // namespace
}  // namespace pillarize::test
