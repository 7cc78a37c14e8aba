// Times the C++ SDK against a pillarize-server on this host, and prints Markdown tables.
//
//   service_speed DEVICE [CASES [PATHS]]
//
// CASES and PATHS list the starts of the names to run, as in "raw,throughput,neighbours" and
// "shared,GPU". The other layouts and sizes, and the encoders, are timed by benchmarks/matrix.

#include <cstdio>
#include <cstring>
#include <deque>
#include <iostream>
#include <list>

#include "child.hpp"
#include "measure.hpp"
#include "pillarize/client.hpp"
#include "pillarize/text.hpp"
#include "transport/gpu.hpp"
#include "workload.hpp"

namespace pillarize::bench {
namespace {

using namespace std::chrono_literals;

const Spec raw{.preset = "kitti"};
constexpr auto load_time = 1500ms;
constexpr int sensor_frames = 100;
constexpr auto sensor_period = 100ms;

struct Case {
  std::string name;
  std::chrono::milliseconds pause{};
};

struct Path {
  std::string name;
  std::string address;
  ClientOptions options{};
  bool on_gpu = false;
  bool from_gpu = false;
  bool in_place = false;
};

/// The frames, with their points where the path starts.
std::vector<Frame> placed(std::vector<Frame> frames, const Path& path, Client& client,
                          Device device) {
  for (Frame& frame : frames) {
    Cloud& cloud = frame.clouds[0];
    const std::size_t size = cloud.data.size();
    if (path.from_gpu) {
      const Block block = transport::gpu::upload(cloud.data, device);
      cloud.data = {block.get(), size};
      cloud.device = device;
      cloud.owner = block;
    }
    if (path.in_place) {
      const Block block = client.allocate(size, cloud.device);
      if (path.from_gpu) {
        transport::gpu::copy(block.get(), device, cloud.data, device);
      } else {
        std::memcpy(block.get(), cloud.data.data(), size);
      }
      cloud.data = {block.get(), size};
      cloud.owner = block;
    }
  }
  return frames;
}

void time_case(const Case& one, const std::vector<Path>& paths, Device device, bool with_bare) {
  const Workload work(raw);
  const auto print = [&](const std::string& path, const Latency& latency, double compute_ms) {
    std::printf("| %s | %s | %.3f | %.3f | %.3f |\n", one.name.c_str(), path.c_str(),
                latency.p50_ms, latency.p99_ms, compute_ms);
    std::fflush(stdout);
  };
  if (with_bare) {
    Child bare({"bare_grpc", std::to_string(work.dense_bytes()),
                std::to_string(work.request_bytes()), std::to_string(one.pause.count())});
    print("bare gRPC", {std::stod(bare.answer()), std::stod(bare.answer())}, 0);
  }

  for (const Path& path : paths) {
    Client client(path.address, raw, path.options);
    const std::vector<Frame> frames = placed(work.frames(), path, client, device);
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

/// One client process of the throughput table. It prints the frames that it got between `start`
/// and `end`. Every 64th is checked in full, since that costs more than getting it.
void make_load(const std::string& address, std::size_t in_flight, Clock::time_point start,
               Clock::time_point end) {
  const Workload work(raw);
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
  for (unsigned i = 0; Clock::now() < end; ++i) {
    work.check(i, next(i), i % 64 == 0);
    frames += Clock::now() >= start ? 1 : 0;
  }
  std::cout << frames << '\n';
}

std::list<Child> start_load(const Path& path, int clients, int in_flight, Clock::duration length) {
  const auto start = Clock::now() + 1s;
  const auto text = [](Clock::time_point time) {
    return std::to_string(time.time_since_epoch().count());
  };
  std::list<Child> children;
  for (int i = 0; i < clients; ++i) {
    children.emplace_back(std::vector<std::string>{"service_speed", "load", path.address,
                                                   std::to_string(in_flight), text(start),
                                                   text(start + length)});
  }
  std::this_thread::sleep_until(start);
  return children;
}

void time_load(const Path& path, int clients, int in_flight) {
  double frames = 0;
  for (Child& child : start_load(path, clients, in_flight, load_time))
    frames += std::stod(child.answer());
  std::printf("| %s | %d | %d | %.0f |\n", path.name.c_str(), clients, in_flight,
              frames / to_ms(load_time) * 1000);
  std::fflush(stdout);
}

/// A sensor's stream, beside clients that each keep four calls in flight.
void time_sensor(const Path& path, int neighbours) {
  constexpr int warm_up = 5;
  const Workload work(raw);
  Client client(path.address, raw);
  const auto busy = start_load(path, neighbours, 4, (sensor_frames + warm_up + 1) * sensor_period);
  std::vector<double> times_ms;
  const auto first = Clock::now();
  for (int i = 0; i < sensor_frames + warm_up; ++i) {
    std::this_thread::sleep_until(first + i * sensor_period);
    const auto start = Clock::now();
    const Reply reply = client.submit(work.frame(i)).get();
    if (i >= warm_up) times_ms.push_back(to_ms(Clock::now() - start));
    work.check(i, reply);
  }
  const Latency latency = percentiles(times_ms);
  std::printf("| %s | %d | %.3f | %.3f |\n", path.name.c_str(), neighbours, latency.p50_ms,
              latency.p99_ms);
  std::fflush(stdout);
}

/// Whether a list of the starts of names is empty, or has this name's.
bool has(const std::string& name, const std::string& starts) {
  const auto matches = [&](std::string_view start) { return name.starts_with(start); };
  return starts.empty() || std::ranges::any_of(split(starts), matches);
}

void run(const std::string& device_name, const std::string& word, const std::string& path_word) {
  const std::string socket =
      std::filesystem::temp_directory_path() / ("pillarize-speed-" + std::to_string(::getpid()));
  Child server({"pillarize-server", "--device", device_name, "--log-level=warn",
                "--listen=127.0.0.1:0", "--listen=unix:" + socket});
  const Path tcp{"TCP", server.answer()};
  const Path shared{"shared memory", server.answer()};

  const Device device = Device::parse(device_name);
  std::vector<Path> paths{{"dense TCP", tcp.address, {.compact = false}}, tcp, shared};
  if (device.is_cuda()) {
    paths.push_back({"GPU result", shared.address, {}, true});
    paths.push_back({"in place, GPU result", shared.address, {}, true, false, true});
    paths.push_back({"GPU points and result", shared.address, {}, true, true});
    paths.push_back({"in place, GPU points and result", shared.address, {}, true, true, true});
  }
  std::erase_if(paths, [&](const Path& path) { return !has(path.name, path_word); });

  std::cout << "Server on " << describe_server(tcp.address).device << ", "
            << std::thread::hardware_concurrency() << " cores\n\n"
            << "| Case | Path | p50 ms | p99 ms | Server compute ms |\n|---|---|---|---|---|\n";
  for (const Case& one : {Case{"raw"}, Case{"100 ms apart", 100ms}}) {
    if (has(one.name, word)) time_case(one, paths, device, has("bare gRPC", path_word));
  }
  if (has("throughput", word)) {
    std::cout << "\n| Path | Clients | In flight, each | Frames/s |\n|---|---|---|---|\n";
    for (const Path& path : {tcp, shared}) {
      if (!has(path.name, path_word)) continue;
      time_load(path, 1, 4);
      time_load(path, 8, 1);
    }
  }
  if (has("neighbours", word)) {
    std::cout << "\n| A 10 Hz stream | Busy clients | p50 ms | p99 ms |\n|---|---|---|---|\n";
    for (const int neighbours : {0, 3}) time_sensor(shared, neighbours);
  }
}

}  // namespace
}  // namespace pillarize::bench

int main(int argc, char** argv) {
  using namespace pillarize::bench;
  const std::vector<std::string> words(argv + 1, argv + argc);
  try {
    if (words.size() == 5 && words[0] == "load") {
      const auto time = [&](int i) {
        return Clock::time_point(Clock::duration(std::stoll(words[i])));
      };
      make_load(words[1], std::stoul(words[2]), time(3), time(4));
    } else {
      run(words.empty() ? "auto" : words[0], words.size() > 1 ? words[1] : "",
          words.size() > 2 ? words[2] : "");
    }
  } catch (const std::exception& error) {
    std::cerr << "service_speed: " << error.what() << '\n';
    return 1;
  }
  return 0;
}
