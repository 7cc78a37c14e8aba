// Two LiDARs with five sweeps each, 1.2 million points, from Sweeps::push to a float16 canvas on
// the GPU. The newest clouds arrive there, and are copied. The time includes the wait for the
// canvas.

#include <algorithm>
#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <filesystem>

#include "pillarize/io/cloud_file.hpp"
#include "pillarize/io/scene.hpp"
#include "pillarize/sweeps.hpp"
#include "support/device_memory.hpp"
#include "support/reference.hpp"

namespace {

using namespace pillarize;

const std::vector<std::string> columns{"x", "y", "z", "intensity"};

Cloud scan(unsigned number) {
  if (const char* data = std::getenv("PILLARIZE_TEST_DATA")) {
    const std::string name = "kitti/kitti_object_train_00000" + std::to_string(number) + ".bin";
    return io::read_cloud(std::filesystem::path(data) / name, {.given = columns});
  }
  const auto points = std::make_shared<std::vector<float>>(io::street_scene({.seed = number}));
  Cloud cloud = Cloud::packed(*points, columns);
  cloud.owner = points;
  return cloud;
}

Encoder encoder_of(std::size_t inputs, const std::vector<std::size_t>& widths) {
  std::vector<Layer> layers;
  for (const std::size_t width : widths) {
    Layer& layer =
        layers.emplace_back(std::vector<float>(width * inputs), std::vector<float>(width));
    for (std::size_t i = 0; i < layer.weights.size(); ++i) {
      layer.weights[i] = static_cast<float>(i * 7 % 19) / 64 - 0.14F;
    }
    inputs = 2 * width;
  }
  return Encoder(layers);
}

struct Node {
  Voxelizer voxelize;
  Sweeps sweeps{5};

  Result step(Frame rig, int turn) {
    for (Cloud& cloud : rig.clouds) cloud.owner = nullptr;
    const double along = turn % 20;
    const Transform pose = make_pose({1, 0, 0, 0.005 * along}, {along, 0, 0});
    return voxelize(sweeps.push(std::move(rig), pose, turn * 100'000'000LL));
  }
};

bool run(Device device, const char* preset, Layout layout, const std::vector<std::size_t>& widths) {
  std::vector<Frame> on_host;
  for (unsigned i = 0; i < 3; ++i) {
    Frame& rig = on_host.emplace_back(std::vector{scan(i), scan((i + 1) % 3)});
    rig.clouds[0].transform = make_pose({1, 0, 0, 0}, {2, 0, 1.7});
    rig.clouds[0].time_lag = 0.03;
    rig.clouds[1].transform = make_pose({0, 0, 0, 1}, {-1, 0, 1.7});
  }
  const std::vector<Frame> rigs = test::copy_to(device, on_host);
  const Spec spec{.preset = preset, .layout = layout, .dtype = ScalarType::float16};
  const Encoding encoding{encoder_of(resolve(spec).channels.size(), widths), true};
  Node node{Voxelizer(spec, encoding, device)}, check{Voxelizer(spec, encoding, Device::cpu())};

  int turn = 0;
  Result out;
  for (; turn < 6; ++turn) {
    out = test::copy_to(Device::cpu(), node.step(rigs[turn % 3], turn));
    if (!test::same(out, check.step(on_host[turn % 3], turn))) return false;
  }
  std::vector<double> times(device.is_cuda() ? 500 : 10);
  for (double& time : times) {
    const auto start = std::chrono::steady_clock::now();
    node.step(rigs[turn % 3], turn);
    time =
        std::chrono::duration<double, std::micro>(std::chrono::steady_clock::now() - start).count();
    ++turn;
  }
  std::ranges::sort(times);
  std::printf("| %s | %lld | %.0f / %.0f |\n", preset, static_cast<long long>(out.stats[0].points),
              times[times.size() / 2], times[times.size() * 99 / 100]);
  return true;
}

}  // namespace

int main() {  // NOLINT(*-exception-escape)
  const Device device = Device::automatic();
  std::printf("%s\n\n| Preset | Points | µs p50 / p99 |\n|---|---|---|\n",
              describe(device).c_str());
  if (run(device, "nuscenes", Layout::openpcdet, {64}) &&
      run(device, "autoware", Layout::pointpillars, {16, 32})) {
    return 0;
  }
  std::puts("wrong result: the canvas differs from the CPU's");
  return 1;
}
