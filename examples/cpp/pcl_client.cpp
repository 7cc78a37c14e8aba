// Loads a PCD with PCL, and has a server voxelize it: pcl_client scan.pcd 127.0.0.1:50051
// Link pillarize::client, pillarize::pcl and PCL's pcl_io.

#include <pcl/io/pcd_io.h>

#include <iostream>
#include <pillarize/client.hpp>
#include <pillarize/pcl.hpp>

int main(int argc, char** argv) try {
  if (argc != 3) {
    std::cerr << "usage: pcl_client FILE.pcd ADDRESS\n";
    return 2;
  }
  // An untyped cloud keeps each field in the file's own type, such as a uint8 intensity.
  pcl::PCLPointCloud2 points;
  if (pcl::io::loadPCDFile(argv[1], points) != 0) return 1;

  pillarize::Client voxelize(argv[2], {.preset = "kitti"});
  const pillarize::Result out = voxelize(pillarize::from_pcl(points));
  std::cout << out.stats[0].kept << " points in " << out.coords.shape[0] << " pillars\n";
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
