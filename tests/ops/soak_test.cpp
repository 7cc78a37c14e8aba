// Mixed requests from several clients at once. PILLARIZE_SOAK_REQUESTS and PILLARIZE_SOAK_USERS set
// the size.

#include <algorithm>
#include <csignal>
#include <deque>
#include <future>
#include <iostream>
#include <numeric>

#include "load.hpp"
#include "mixed_user.hpp"

namespace pillarize::test {
namespace {

/// A run has ten parts, of which the first is the warm-up.
constexpr int parts = 10;
/// Memory moves with the specs that happen to be cached, so a part's is the mean of many samples.
constexpr std::int64_t requests_per_sample = 2500;
/// In a shorter run, the pool of idle buffers is still finding its level at the end.
constexpr std::int64_t enough_to_judge_the_pool = 1'000'000;
/// What memory outside the pool and the workspaces may gain from the first parts to the last.
/// Samples vary by more as malloc is trimmed, so the early ones' highest is compared with the late
/// ones' lowest.
constexpr double max_growth_mebibytes = 12;

void all_at_once(std::deque<MixedUser>& users, const std::function<void(MixedUser&)>& act) {
  std::vector<std::future<void>> acts;
  acts.reserve(users.size());
  for (MixedUser& user : users) acts.push_back(std::async(std::launch::async, act, std::ref(user)));
  for (auto& each : acts) each.get();
}

TEST(Soak, MixedRequestsGetNoWrongByteAndLeaveNothingBehind) {
  const auto requests = setting("PILLARIZE_SOAK_REQUESTS", 10'000);
  const auto user_count = setting("PILLARIZE_SOAK_USERS", 4);
  const Folder folder;
  const std::string local = "unix:" + folder / "socket";
  WatchedServer server("127.0.0.1:0," + local, model_flags(folder));
  std::deque<MixedUser> users;
  for (unsigned seed = 0; seed < user_count; ++seed)
    users.emplace_back(server.address, local, seed);
  all_at_once(users, &MixedUser::send_large);

  const auto samples = std::max<std::int64_t>(requests / parts / requests_per_sample, 1);
  std::vector<double> means;
  std::vector<double> unaccounted;
  const auto held = [&](const std::string& kind) {
    return server.metric("pillarize_memory_bytes{kind=\"" + kind + "\"}") / 0x1p20;
  };
  for (int part = 1; part <= parts && !HasFailure(); ++part) {
    std::vector<double> resident;
    while (std::ssize(resident) < samples) {
      all_at_once(users, [&](auto& user) { user.send(requests / parts / samples / user_count); });
      ASSERT_TRUE(server.settles());
      resident.push_back(server.mebibytes("VmRSS"));
    }
    means.push_back(std::reduce(resident.begin(), resident.end()) / static_cast<double>(samples));
    unaccounted.push_back(resident.back() - held("pooled") - held("workspace"));
    std::cout << "part " << part << ", resident MiB: mean " << means.back() << ", from "
              << std::ranges::min(resident) << " to " << std::ranges::max(resident) << "; pooled "
              << held("pooled") << "; unaccounted " << unaccounted.back() << '\n'
              << std::flush;
  }
  ASSERT_FALSE(HasFailure());

  Counts counts;
  for (const MixedUser& user : users) {
    for (const auto& [kind, count] : user.counts()) counts[kind] += count;
  }
  for (const auto& [kind, count] : counts) std::cout << count << ' ' << kind << '\n';
  EXPECT_LT(std::ranges::min(std::span(unaccounted).last(3)),
            std::ranges::max(std::span(unaccounted).first(4)) + max_growth_mebibytes);
  if (requests >= enough_to_judge_the_pool) {
    const auto [least, most] = std::ranges::minmax(std::span(means).subspan(1));
    EXPECT_LE(most, least * 1.05);
  }

  EXPECT_EQ(server.metric(R"(pillarize_requests_total{status="INTERNAL"})"), 0);
  server.signal(SIGTERM);
  EXPECT_EQ(server.wait(), 0);
}

}  // namespace
}  // namespace pillarize::test
