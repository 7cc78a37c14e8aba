// pillarize-server and pillarize-probe as programs.

#include <absl/synchronization/mutex.h>
#include <grpcpp/channel.h>

#include <atomic>
#include <csignal>
#include <nlohmann/json.hpp>
#include <sstream>
#include <thread>

#include "client/cpp/channel.hpp"
#include "harness.hpp"
#include "pillarize/v1/voxelizer.grpc.pb.h"

#include "pillarize/text.hpp"

namespace pillarize::test {
namespace {

using Words = std::vector<std::string>;

void expect_no_start(Words flags, int status, const std::string& cause) {
  flags.insert(flags.begin(), "pillarize-server");
  Process server(flags, {"PILLARIZE_DEVICE=cpu", "PILLARIZE_LISTEN=127.0.0.1:0"});
  EXPECT_EQ(server.wait(), status) << cause;
  EXPECT_THAT(server.errors(), HasSubstr(cause));
  EXPECT_EQ(server.output(), "");
}

int probe(Words flags) {
  flags.insert(flags.begin(), "pillarize-probe");
  return Process(flags).wait();
}

class EachAddress : public testing::TestWithParam<std::string> {
 protected:
  [[nodiscard]] std::string free_address() const {
    return GetParam() == "tcp" ? "127.0.0.1:0" : "unix:" + folder / "socket";
  }

  Folder folder;
};

INSTANTIATE_TEST_SUITE_P(Server, EachAddress, testing::Values("tcp", "unix"),
                         [](const auto& test) { return test.param; });

TEST_P(EachAddress, IsReadyWhenItSaysSoAndExitsCleanlyOnSigterm) {
  ServerProcess server(free_address());
  EXPECT_EQ(probe({server.address}), 0);
  Client idle(server.address, kitti);
  idle.submit(Scan(100).frame()).get();
  server.signal(SIGTERM);
  EXPECT_EQ(server.wait(), 0);
  EXPECT_EQ(probe({server.address}), 1);
  EXPECT_TRUE(std::filesystem::is_empty(folder / ""));
}

TEST_P(EachAddress, ASecondServerCannotTakeItsAddress) {
  const ServerProcess server(free_address());
  expect_no_start({"--listen", server.address}, 1, "cannot listen");
  check_health(server.address);
}

TEST_P(EachAddress, KilledMidCallItHangsNobodyAndItsSuccessorIsFound) {
  ServerProcess server(free_address());
  Client client(server.address, kitti);
  const Scan scan(100'000);
  const Reply held = client(scan.frame());
  {
    std::atomic<int> calls = 0;
    const auto call_until_it_fails = [&](bool streamed) {
      for (;; ++calls) streamed ? client.submit(scan.frame()).get() : client(scan.frame());
    };
    const std::jthread first([&] { EXPECT_THROW(call_until_it_fails(false), Unavailable); });
    const std::jthread second([&] { EXPECT_THROW(call_until_it_fails(true), Unavailable); });
    EXPECT_TRUE(eventually([&] { return calls > 20; }));
    server.signal(SIGKILL);
    server.wait();
  }
  const ServerProcess successor(server.address);
  EXPECT_TRUE(eventually([&] {
    return !testing::Value([&] { client(scan.frame()); }, testing::Throws<Unavailable>());
  }));
  EXPECT_EQ(client.submit(scan.frame()).get().transport, held.transport);
  EXPECT_TRUE(scan.gives(held));
}

TEST_P(EachAddress, FrozenItHoldsNoCallPastItsDeadline) {
  const ServerProcess server(free_address());
  const Scan scan(1'500'000);
  for (const bool shared_memory : {true, false}) {
    Client client(server.address, kitti, {.shared_memory = shared_memory});
    // Flow control has to open up before a write can fill the socket.
    for (int i = 0; i < 3; ++i) client.submit(scan.frame()).get();
    server.signal(SIGSTOP);
    EXPECT_THROW(client(scan.frame(), {.timeout = 200ms}), DeadlineExceeded);
    EXPECT_THROW(client.submit(scan.frame(), {.timeout = 200ms}).get(), DeadlineExceeded);
    EXPECT_THROW(Client(server.address, kitti, {.timeout = 200ms})(Frame()), DeadlineExceeded);
    client = Client(server.address, kitti);
    server.signal(SIGCONT);
    EXPECT_EQ(client(scan.frame()).stats[0].points, 1'500'000);
  }
}

TEST_P(EachAddress, AClientKilledMidCallLeavesNothingBehind) {
  const TestServer server;
  const auto descriptors = [] {
    std::vector<std::string> open;
    for (const auto& link : std::filesystem::directory_iterator("/proc/self/fd")) {
      std::error_code closed;
      open.push_back(std::filesystem::read_symlink(link, closed));
    }
    return open;
  };
  const auto kill_a_client = [&] {
    Process client({"busy_client", GetParam() == "tcp" ? server.tcp : server.local});
    EXPECT_EQ(client.await("child ended with "), "0");
    EXPECT_TRUE(eventually([&] { return server.load().requests > 0; }));
    client.signal(SIGKILL);
    EXPECT_EQ(client.wait(), -SIGKILL);
    EXPECT_TRUE(eventually([&] {
      const server::Load load = server.load();
      return load.requests + load.admitted_bytes + load.shared_bytes == 0;
    }));
  };
  kill_a_client();
  const auto before = descriptors();
  for (int i = 0; i < 3; ++i) kill_a_client();
  EXPECT_TRUE(eventually([&] { return descriptors().size() <= before.size(); }))
      << join(before) << "\nbecame\n"
      << join(descriptors());
}

TEST(Server, NeitherEndIsAbortedForTheOrderOfGrpcsLocks) {
  const auto lock_both_ways_and_exit = [] {
    absl::Mutex one;
    absl::Mutex other;
    for (const auto& [outer, inner] : {std::pair(&one, &other), std::pair(&other, &one)}) {
      const absl::MutexLock first(outer);
      const absl::MutexLock second(inner);
    }
    std::_Exit(0);
  };
  const auto as_server = [&] {
    const server::Server running({.listen = {"127.0.0.1:0"}, .workers = 1});
    lock_both_ways_and_exit();
  };
  const auto as_client = [&] {
    const sdk::Channel unopened("127.0.0.1:0", {});
    lock_both_ways_and_exit();
  };
  // Each runs in a new process, where nothing else has started gRPC.
  GTEST_FLAG_SET(death_test_style, "threadsafe");
  EXPECT_EXIT(as_server(), testing::ExitedWithCode(0), "");
  EXPECT_EXIT(as_client(), testing::ExitedWithCode(0), "");
}

TEST(Server, RefusesToStartWithTheReason) {
  const Folder folder;
  const std::string file = folder.write("notes", "mine");
  const std::string bad_pem = folder.write("bad.pem", "-----BEGIN CERTIFICATE-----\n");
  expect_no_start({"--listen", "0.0.0.0:0"}, 2, "--allow-plaintext");
  expect_no_start({"--listen", "[::]:0"}, 2, "--tls-cert");
  expect_no_start({"--metrics", "0.0.0.0:0"}, 2, "--allow-public-metrics");
  expect_no_start({"--listen", "50051"}, 2, "HOST:PORT");
  expect_no_start({"--listen", "127.0.0.1:70000"}, 2, "HOST:PORT");
  expect_no_start({"--listen", "unix:" + file}, 1, "not a socket");
  expect_no_start({"--max-points", "0"}, 2, "--max-points");
  expect_no_start({"--max-request-bytes", "3GiB"}, 2, "--max-request-bytes");
  expect_no_start({"--device", "gpu", "--log-level", "off"}, 2, "gpu");
  expect_no_start({"--config", folder.write("typo.toml", "max-pionts = 1")}, 2, "max-pionts");
  expect_no_start({"--model", "a=" + folder / "none.yaml"}, 2, "none.yaml");
  expect_no_start({"--model", "kitti=" + file}, 2, "has that name");
  expect_no_start({"--tls-cert", file}, 2, "not a PEM file");
  expect_no_start({"--tls-client-ca", bad_pem}, 2, "needs both");
  expect_no_start({"--tls-cert", bad_pem, "--tls-key", bad_pem}, 2, "PEM");
  EXPECT_EQ(std::filesystem::file_size(file), 4U);
}

TEST(Server, WithoutAGpuCudaFailsAndAutoSaysSo) {
  const Words no_gpu{"CUDA_VISIBLE_DEVICES=", "PILLARIZE_LISTEN=127.0.0.1:0"};
  Process cuda({"pillarize-server", "--device", "cuda"}, no_gpu);
  EXPECT_EQ(cuda.wait(), 1);
  EXPECT_THAT(cuda.errors(), HasSubstr("CUDA"));
  const Process automatic({"pillarize-server"}, no_gpu);
  EXPECT_THAT(describe_server(automatic.await("listening on ")).device, HasSubstr("cpu"));
  EXPECT_THAT(automatic.errors(), HasSubstr("has chosen the CPU"));
}

TEST(Server, FlagsOverruleTheEnvironmentWhichOverrulesTheFile) {
  const Folder folder;
  const std::string spec = folder.write("spec.yaml", "preset: kitti\nmax_points: 5\n");
  const std::string file = folder.write(
      "server.toml", "listen = [\"127.0.0.1:0\", \"unix:" + folder / "socket" +
                         "\"]\ndevice = \"cpu\"\nmodel = \"mine=" + spec +
                         "\"\nsocket-access = \"group\"\nmax-frames = 11\nmax-points = 11\n"
                         "max-fields = 11\nmax-request-bytes = \"2MiB\"\n");
  const Process server({"pillarize-server", "--max-fields=33"},
                       {"PILLARIZE_CONFIG=" + file, "PILLARIZE_MAX_POINTS=22",
                        "PILLARIZE_MAX_FIELDS=22", "PILLARIZE_MAX_OUTPUT_BYTES=1GB"});
  const ServerInfo info = describe_server("unix:" + server.await("listening on unix:"));
  EXPECT_EQ(info.limits.at("max-frames"), 11);
  EXPECT_EQ(info.limits.at("max-points"), 22);
  EXPECT_EQ(info.limits.at("max-fields"), 33);
  EXPECT_EQ(info.limits.at("max-request-bytes"), 2 << 20);
  EXPECT_EQ(info.limits.at("max-output-bytes"), 1'000'000'000);
  EXPECT_EQ(info.models.at("mine").max_points, 5);
  EXPECT_EQ(std::filesystem::status(folder / "socket.shm").permissions(),
            std::filesystem::perms(0660));
}

TEST(Server, EveryLogLevelGivesTheSameBytes) {
  const Scan scan(5000);
  for (const std::string level : {"trace", "debug", "info", "warn", "error", "off"}) {
    const ServerProcess server("127.0.0.1:0", {"--log-level", level});
    EXPECT_TRUE(scan.gives(Client(server.address, kitti)(scan.frame())));
    EXPECT_EQ(server.errors().find("1 frames in") != std::string::npos,
              level == "trace" || level == "debug");
  }
}

TEST(Server, LogsAreJsonIfAskedForThoseOfItsLibrariesToo) {
  ServerProcess server("127.0.0.1:0", {"--log-format=json", "--log-level=debug"});
  v1::Voxelizer::Stub stub(connect(server.address));
  v1::VoxelizeRequest request;
  v1::VoxelizeReply reply;
  request.set_model("\xff");
  grpc::ClientContext not_text;
  EXPECT_THAT(stub.Voxelize(&not_text, request, &reply).error_message(), HasSubstr("UTF-8"));
  request.set_model(std::string(1000, 'a'));
  grpc::ClientContext compressed;
  compressed.set_compression_algorithm(GRPC_COMPRESS_GZIP);
  EXPECT_FALSE(stub.Voxelize(&compressed, request, &reply).ok());
  server.signal(SIGINT);
  EXPECT_EQ(server.wait(), 0);
  Words levels;
  std::istringstream lines(server.errors());
  for (std::string line; std::getline(lines, line);) {
    levels.push_back(nlohmann::json::parse(line).at("level"));
  }
  EXPECT_THAT(levels, testing::IsSupersetOf({"info", "debug", "debug", "info"}));
}

class Certificates : public testing::Test {
 protected:
  Certificates() {
    issue("ca", {});
    issue("stranger", {});
    const Words signed_by_ca{"-CA", folder / "ca.pem", "-CAkey", folder / "ca.key"};
    issue("server", signed_by_ca);
    issue("client", signed_by_ca);
  }

  void issue(const std::string& name, Words command) const {
    command.insert(command.begin(),
                   {"openssl", "req", "-x509", "-newkey", "ec", "-pkeyopt",
                    "ec_paramgen_curve:P-256", "-nodes", "-days", "2", "-subj", "/CN=" + name,
                    "-addext", "subjectAltName=IP:127.0.0.1,DNS:" + name + ".test", "-keyout",
                    folder / (name + ".key"), "-out", folder / (name + ".pem")});
    Process openssl(command);
    EXPECT_EQ(openssl.wait(), 0) << openssl.errors();
  }

  [[nodiscard]] Tls as(const std::string& name) const {
    return {folder / "ca.pem", folder / (name + ".pem"), folder / (name + ".key")};
  }

  [[nodiscard]] bool served(const std::string& address, std::optional<Tls> tls) const {
    Client client(address, kitti, {.tls = std::move(tls)});
    try {
      return scan.gives(client(scan.frame())) && scan.gives(client.submit(scan.frame()).get());
    } catch (const Unavailable& error) {
      EXPECT_THAT(error.what(), HasSubstr("TLS"));
      return false;
    }
  }

  Folder folder;
  Scan scan{20'000};
  Words flags{"--tls-cert", folder / "server.pem", "--tls-key", folder / "server.key"};
};

TEST_F(Certificates, TlsServesOnlyClientsThatTrustTheServer) {
  const ServerProcess server("127.0.0.1:0", flags);
  EXPECT_TRUE(served(server.address, Tls{.ca = folder / "ca.pem"}));
  EXPECT_TRUE(served(server.address, Tls{.ca = folder / "ca.pem", .server_name = "server.test"}));
  EXPECT_FALSE(served(server.address, Tls{.ca = folder / "ca.pem", .server_name = "other.test"}));
  EXPECT_FALSE(served(server.address, Tls{.ca = folder / "stranger.pem"}));
  EXPECT_FALSE(served(server.address, std::nullopt));
}

TEST_F(Certificates, TheWrongFileStopsTheStart) {
  const auto with = [&](const std::string& key, const std::string& ca) {
    return Words{"--tls-cert", folder / "server.pem", "--tls-key",
                 folder / key, "--tls-client-ca",     folder / ca};
  };
  expect_no_start(with("client.key", "ca.pem"), 2, "not the key of --tls-cert");
  expect_no_start(with("server.pem", "ca.pem"), 2, "--tls-key has no");
  expect_no_start(with("server.key", "ca.key"), 2, "--tls-client-ca has no");
}

TEST_F(Certificates, MutualTlsServesOnlyClientsThatTheServerTrusts) {
  flags.insert(flags.end(),
               {"--tls-client-ca", folder / "ca.pem", "--listen", "unix:" + folder / "socket"});
  const ServerProcess server("127.0.0.1:0", flags);
  EXPECT_TRUE(served(server.address, as("client")));
  EXPECT_FALSE(served(server.address, as("stranger")));
  EXPECT_FALSE(served(server.address, Tls{.ca = folder / "ca.pem"}));
  EXPECT_EQ(probe({server.address, "--tls-ca", folder / "ca.pem", "--tls-cert",
                   folder / "client.pem", "--tls-key", folder / "client.key"}),
            0);
  EXPECT_EQ(probe({server.address}), 1);
  EXPECT_EQ(probe({"unix:" + folder / "socket"}), 0);
}

}  // namespace
}  // namespace pillarize::test
