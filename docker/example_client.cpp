// Sends a made-up scan to a server ten times a second, as a LiDAR driver would.
//   pillarize-example-client ADDRESS [SCANS]

#include <chrono>
#include <iostream>
#include <string>
#include <thread>
#include <vector>

#include "pillarize/client.hpp"
#include "pillarize/io/scene.hpp"

int main(int argc, char** argv) try {
  if (argc < 2 || argc > 3) {
    std::cerr << "usage: pillarize-example-client ADDRESS [SCANS]\n";
    return 2;
  }
  const int scans = argc == 3 ? std::stoi(argv[2]) : 10;
  const std::vector<float> points = pillarize::io::street_scene();
  pillarize::Client voxelize(argv[1], {.preset = "kitti"}, {.wait_for_ready = true});
  for (int scan = 0; scan < scans; ++scan) {
    const pillarize::Reply reply = voxelize(pillarize::Cloud::packed(points, 4));
    std::cout << "scan " << scan << ": " << reply.coords.shape[0] << " pillars by "
              << name_of(reply.transport) << '\n';
    std::this_thread::sleep_for(std::chrono::milliseconds(100));
  }
  return 0;
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
