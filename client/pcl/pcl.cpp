#include "pillarize/pcl.hpp"

#include "pillarize/ros.hpp"

namespace pillarize {

std::vector<Field> from_pcl(const std::vector<pcl::PCLPointField>& fields) {
  return from_point_fields(fields);
}

Cloud from_pcl(const pcl::PCLPointCloud2& points) { return from_point_cloud2(points); }

}  // namespace pillarize
