#include <pcl/point_types.h>

#include <iostream>
#include <pillarize/client.hpp>
#include <pillarize/pcl.hpp>

int main() {
  pcl::PointCloud<pcl::PointXYZI> cloud;
  cloud.push_back({1, 1, 0, 0.5F});
  try {
    pillarize::Client("unix:no-such-socket", {.preset = "kitti"})(pillarize::from_pcl(cloud));
  } catch (const pillarize::Unavailable&) {
    std::cout << "no server\n";
  }
}
