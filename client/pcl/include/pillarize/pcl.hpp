#pragma once

#include <pcl/PCLPointCloud2.h>
#include <pcl/common/io.h>
#include <pcl/point_cloud.h>

#include <memory>
#include <span>
#include <utility>
#include <vector>

#include "pillarize/cloud.hpp"

namespace pillarize {

/// PCL's fields, without padding and without arrays such as histograms.
std::vector<Field> from_pcl(const std::vector<pcl::PCLPointField>& fields);

/// Views an untyped cloud in place. Prefer it for files and messages: PCL's conversion to a typed
/// cloud leaves unfilled any field of another type, such as a uint8 intensity or a double x.
Cloud from_pcl(const pcl::PCLPointCloud2& points);

/// Views a typed cloud in place. Any registered point type will do.
template <typename Point>
Cloud from_pcl(const pcl::PointCloud<Point>& points) {
  return {.data = std::as_bytes(std::span(points.points)),
          .width = points.size(),
          .point_step = sizeof(Point),
          .fields = from_pcl(pcl::getFields<Point>())};
}

/// Views either kind of cloud, and keeps it alive.
template <typename Points>
Cloud from_pcl(std::shared_ptr<Points> points) {
  Cloud cloud = from_pcl(*points);
  if (!cloud.owner) cloud.owner = std::move(points);
  return cloud;
}

}  // namespace pillarize
