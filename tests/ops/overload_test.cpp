// Ten times the load that a server can carry, under a cap on its memory. It prints the times of
// refusals, and judges none. PILLARIZE_OVERLOAD_SECONDS and PILLARIZE_OVERLOAD_PILLARS set the
// size.

#include <grpcpp/generic/generic_stub.h>
#include <sys/resource.h>

#include <algorithm>
#include <deque>
#include <future>
#include <iostream>
#include <map>

#include "load.hpp"

namespace pillarize::test {
namespace {

using Clock = std::chrono::steady_clock;
using Seconds = std::chrono::duration<double>;

constexpr int connections = 8;
constexpr double admitted_mebibytes = 64;

/// The milliseconds that each call took, by its status.
using Tally = std::map<grpc::StatusCode, std::vector<double>>;

/// One connection's calls.
class Sender {
 public:
  Sender(const std::string& address, const Case& work) : stub_(connect(address)), work_(work) {}

  /// Starts a call at each interval. Unless it is `patient`, it does not wait for the last answer.
  Tally run(Seconds length, Seconds interval, Seconds offset, bool patient) {
    const auto start = Clock::now();
    Tally tally;
    for (Seconds due = offset; due < length && Clock::now() - start < length; due += interval) {
      while (collect(tally, start + due - Clock::now())) continue;
      send();
      while (patient && open_ > 0) collect(tally, 1s);
    }
    while (open_ > 0) collect(tally, 1s);
    return tally;
  }

 private:
  struct Call {
    Clock::time_point sent = Clock::now();
    grpc::ClientContext context;
    grpc::ByteBuffer reply;
    grpc::Status status;
  };

  void send() {
    auto* call = new Call;
    call->context.set_deadline(std::chrono::system_clock::now() + 60s);
    const auto reader =
        stub_.PrepareUnaryCall(&call->context, voxelize_method, buffer_of(work_.request), &queue_);
    reader->StartCall();
    reader->Finish(&call->reply, &call->status, call);
    ++open_;
  }

  bool collect(Tally& tally, Seconds timeout) {
    void* tag = nullptr;
    bool ok = false;
    const auto until = std::chrono::system_clock::now() +
                       std::chrono::duration_cast<std::chrono::nanoseconds>(timeout);
    if (queue_.AsyncNext(&tag, &ok, until) != grpc::CompletionQueue::GOT_EVENT) return false;
    const std::unique_ptr<Call> call(static_cast<Call*>(tag));
    --open_;
    auto& times = tally[call->status.error_code()];
    times.push_back(Seconds(Clock::now() - call->sent).count() * 1000);
    if (!call->status.ok()) {
      EXPECT_THAT(call->status.error_message(), HasSubstr("overloaded"));
    } else if (times.size() % 8 == 1) {
      // Checking every reply would make this client, not the server, what is overloaded.
      EXPECT_TRUE(work_.answered_by(call->reply));
    }
    return true;
  }

  grpc::GenericStub stub_;
  grpc::CompletionQueue queue_;
  const Case& work_;
  int open_ = 0;
};

/// With no interval, each sender's calls follow one another.
Tally run_all(std::deque<Sender>& senders, Seconds length, Seconds interval) {
  std::vector<std::future<Tally>> runs;
  runs.reserve(senders.size());
  for (Sender& sender : senders) {
    runs.push_back(std::async(std::launch::async, &Sender::run, &sender, length, interval,
                              interval * runs.size() / connections, interval == 0s));
  }
  Tally all;
  for (auto& run : runs) {
    for (const auto& [code, times] : run.get()) std::ranges::copy(times, back_inserter(all[code]));
  }
  return all;
}

void print_refusals(const char* of_whom, std::vector<double> times) {
  if (times.empty()) return;
  std::ranges::sort(times);
  std::cout << times.size() << " refusals of " << of_whom << ", in ms: p50 "
            << times[times.size() / 2] << ", p99 " << times[times.size() * 99 / 100] << ", max "
            << times.back() << '\n';
}

TEST(Overload, IsRefusedWithinAMemoryCapAndRecoveredFrom) {
  const Seconds length(setting("PILLARIZE_OVERLOAD_SECONDS", 2));
  const Case work({.preset = "kitti", .layout = Layout::openpcdet},
                  one_point_a_cell(setting("PILLARIZE_OVERLOAD_PILLARS", 4000)));
  WatchedServer server("127.0.0.1:0", {"--max-memory-bytes", "64MiB", "--max-request-bytes", "8MiB",
                                       "--workers", "1"});
  // Past this, the kernel fails the server's allocations. It counts threads' whole stacks too.
  const auto bytes = static_cast<rlim_t>(server.mebibytes("VmData") + 512) << 20U;
  const rlimit cap{bytes, bytes};
  ASSERT_EQ(prlimit(server.pid(), RLIMIT_DATA, &cap, nullptr), 0);
  const double resting = server.mebibytes("VmRSS");

  std::deque<Sender> senders;
  for (int i = 0; i < connections; ++i) senders.emplace_back(server.address, work);
  const auto capacity = [&] {
    Tally tally = run_all(senders, length / 3, 0s);
    // A reply counts until the server's thread has let go of it, which on a busy machine can be
    // after its client's next request has come.
    EXPECT_LT(10 * tally[grpc::UNAVAILABLE].size(), tally[grpc::OK].size());
    EXPECT_EQ(tally.size(), 2) << "some calls failed without overload";
    return static_cast<double>(tally[grpc::OK].size()) / (length / 3).count();
  };
  capacity();
  const double before = capacity();
  ASSERT_GT(before, 0);

  // A flooder's refusals queue behind its own replies in the connection. This client's do not.
  Sender bystander(server.address, work);
  auto aside = std::async(std::launch::async, &Sender::run, &bystander, length, 20ms, 0s, true);
  Tally flood = run_all(senders, length, Seconds(connections / (10 * before)));
  Tally beside = aside.get();
  const std::vector<double>& refusals = flood[grpc::UNAVAILABLE];
  const std::size_t served = flood[grpc::OK].size();
  EXPECT_EQ(flood.size(), 2) << "a call was neither served nor refused";
  EXPECT_GT(served, 0);
  ASSERT_FALSE(refusals.empty());
  EXPECT_TRUE(server.settles());
  // The best of a few tries, since other work on the machine can slow any one of them.
  double after = capacity();
  for (int tries = 1; tries < 8 && after < before * 0.7; ++tries)
    after = std::max(after, capacity());
  EXPECT_GE(after, before * 0.5);
  const double peak = server.mebibytes("VmHWM");
  EXPECT_LT(peak, resting + 3 * admitted_mebibytes);

  std::cout << "calls a second: " << before << " before, "
            << static_cast<double>(served + refusals.size()) / length.count() << " offered, "
            << static_cast<double>(served) / length.count() << " served, " << after << " after\n"
            << "resident MiB: " << resting << " at rest, " << peak << " at most\n";
  print_refusals("the flooders", refusals);
  print_refusals("a client that waits for each answer", beside[grpc::UNAVAILABLE]);
}

}  // namespace
}  // namespace pillarize::test
