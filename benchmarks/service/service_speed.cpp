// Times the C++ SDK against a pillarize-server on this host, and prints Markdown tables.
//
//   service_speed DEVICE [WORD]   only the cases, or the "throughput" table, named with WORD

#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <deque>
#include <iostream>
#include <list>

#include "child.hpp"
#include "measure.hpp"
#include "pillarize/client.hpp"
#include "workload.hpp"

namespace pillarize::bench {
namespace {

using namespace std::chrono_literals;

const Spec raw{.preset = "kitti"};
constexpr auto load_time = 1500ms;

struct Case {
  std::string name;
  Spec spec;
  std::size_t points = 0;
  std::chrono::milliseconds pause{};
};

struct Path {
  std::string name;
  std::string address;
  ClientOptions options{};
  bool on_gpu = false;
  bool in_place = false;
};

std::vector<Frame> copy_into(Client& client, std::vector<Frame> frames) {
  for (Frame& frame : frames) {
    Cloud& cloud = frame.clouds[0];
    const Block block = client.allocate(cloud.data.size());
    std::memcpy(block.get(), cloud.data.data(), cloud.data.size());
    cloud.data = {block.get(), cloud.data.size()};
    cloud.owner = block;
  }
  return frames;
}

void time_case(const Case& one, const std::vector<Path>& paths, Device device) {
  const Workload work(one.spec, one.points);
  const auto time_bare = [&](const std::string& kind) {
    Child bare({"bare_grpc", kind, std::to_string(work.dense_bytes()),
                std::to_string(work.request_bytes()), std::to_string(one.pause.count())});
    return Latency{std::stod(bare.answer()), std::stod(bare.answer())};
  };
  const Latency plain = time_bare("plain");
  const Latency tuned = time_bare("tuned");
  const auto print = [&](const std::string& path, const Latency& latency, double compute_ms) {
    std::printf("| %s | %s | %.3f | %.3f | %.1f | %.1f | %.3f |\n", one.name.c_str(), path.c_str(),
                latency.p50_ms, latency.p99_ms, plain.p50_ms / latency.p50_ms,
                tuned.p50_ms / latency.p50_ms, compute_ms);
    std::fflush(stdout);
  };
  print("bare gRPC, plain", plain, 0);
  print("bare gRPC, tuned", tuned, 0);

  for (const Path& path : paths) {
    Client client(path.address, one.spec, path.options);
    const std::vector<Frame> frames =
        path.in_place ? copy_into(client, work.frames()) : work.frames();
    const RequestOptions options{.output = path.on_gpu ? device : Device::cpu()};
    std::vector<double> compute_ms;
    const Latency latency = measure(
        one.pause, [&](unsigned i) { return client(frames[i % frames.size()], options); },
        [&](unsigned i, const Reply& reply) {
          work.check(i, reply);
          compute_ms.push_back(to_ms(reply.timings.compute));
        });
    print(path.name, latency, percentiles(compute_ms).p50_ms);
  }
}

/// One client process of the throughput table. It prints the frames that it got in `load_time`
/// from `start` on. Every 64th is checked in full, since that costs more than getting it.
void make_load(const std::string& address, std::size_t in_flight, Clock::time_point start) {
  const Workload work(raw, 0);
  Client client(address, raw);
  std::deque<Pending> calls;
  unsigned sent = 0;
  const auto next = [&](unsigned i) {
    if (in_flight == 1) return client(work.frame(i));
    while (calls.size() < in_flight) calls.push_back(client.submit(work.frame(sent++)));
    Reply reply = calls.front().get();
    calls.pop_front();
    return reply;
  };
  int frames = 0;
  for (unsigned i = 0; Clock::now() < start + load_time; ++i) {
    work.check(i, next(i), i % 64 == 0);
    frames += Clock::now() >= start ? 1 : 0;
  }
  std::cout << frames << '\n';
}

void time_load(const Path& path, int clients, int in_flight) {
  const auto start = (Clock::now() + 1s).time_since_epoch().count();
  std::list<Child> children;
  for (int i = 0; i < clients; ++i) {
    children.emplace_back(std::vector<std::string>{
        "service_speed", "load", path.address, std::to_string(in_flight), std::to_string(start)});
  }
  double frames = 0;
  for (Child& child : children) frames += std::stod(child.answer());
  std::printf("| %s | %d | %d | %.0f |\n", path.name.c_str(), clients, in_flight,
              frames / to_ms(load_time) * 1000);
  std::fflush(stdout);
}

void run(const std::string& device_name, const std::string& word) {
  const auto socket =
      std::filesystem::temp_directory_path() / ("pillarize-speed-" + std::to_string(::getpid()));
  Child server({"pillarize-server", "--device", device_name, "--log-level=warn",
                "--listen=127.0.0.1:0", "--listen=unix:" + socket.string()});
  const Path tcp{"TCP", server.answer()};
  const Path shared{"shared memory", server.answer()};
  const Device device = Device::parse(device_name);
  std::vector<Path> paths{{"TCP, dense", tcp.address, {.compact = false}}, tcp, shared};
  if (device.is_cuda()) {
    paths.push_back({"GPU result", shared.address, {}, true});
    paths.push_back({"GPU result, points in place", shared.address, {}, true, true});
  }

  std::cout << "Server on " << describe_server(tcp.address).device << ", "
            << std::thread::hardware_concurrency() << " cores\n\n"
            << "| Case | Path | p50 ms | p99 ms | x plain | x tuned | Server compute ms |\n"
            << "|---|---|---|---|---|---|---|\n";
  const Spec openpcdet = merge(raw, {.layout = Layout::openpcdet});
  for (const Case& one : std::vector<Case>{{"raw", raw},
                                           {"openpcdet", openpcdet},
                                           {"fixed shape", merge(openpcdet, {.fixed_shape = true})},
                                           {"1,000 points", raw, 1000},
                                           {"2M points", raw, 2'000'000},
                                           {"20 ms apart", raw, 0, 20ms}}) {
    if (one.name.find(word) != std::string::npos) time_case(one, paths, device);
  }

  if (std::string("throughput").find(word) == std::string::npos) return;
  std::cout << "\n| Path | Clients | In flight, each | Frames/s |\n|---|---|---|---|\n";
  for (const Path& path : {tcp, shared}) {
    time_load(path, 1, 4);
    time_load(path, 8, 1);
  }
}

}  // namespace
}  // namespace pillarize::bench

int main(int argc, char** argv) {
  using namespace pillarize::bench;
  const std::vector<std::string> words(argv + 1, argv + argc);
  try {
    if (words.size() == 4 && words[0] == "load") {
      make_load(words[1], std::stoul(words[2]),
                Clock::time_point(Clock::duration(std::stoll(words[3]))));
    } else {
      run(words.empty() ? "auto" : words[0], words.size() > 1 ? words[1] : "");
    }
  } catch (const std::exception& error) {
    std::cerr << "service_speed: " << error.what() << '\n';
    return 1;
  }
  return 0;
}
