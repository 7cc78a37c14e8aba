#include "pillarize/pcl.hpp"

#include "pillarize/error.hpp"

namespace pillarize {

std::vector<Field> from_pcl(const std::vector<pcl::PCLPointField>& fields) {
  std::vector<Field> ours;
  for (const pcl::PCLPointField& field : fields) {
    // PCL takes a count of 0 to mean 1.
    if (field.name == "_" || field.count > 1) continue;
    // Our types have PCL's numbers, but for its bool, whose number is our float16's.
    const ScalarType type = field.datatype == pcl::PCLPointField::BOOL
                                ? ScalarType::uint8
                                : static_cast<ScalarType>(field.datatype);
    ours.push_back({.name = field.name, .offset = field.offset, .type = type});
  }
  return ours;
}

Cloud from_pcl(const pcl::PCLPointCloud2& points) {
  if (points.is_bigendian != 0) throw InvalidArgument("a big-endian cloud cannot be read");
  Cloud cloud{.data = std::as_bytes(std::span(points.data)),
              .width = points.width,
              .height = points.height,
              .point_step = points.point_step,
              .row_step = points.height > 1 ? points.row_step : 0,
              .fields = from_pcl(points.fields)};
  // Some drivers fill in the points and leave the width and height at 0.
  if (cloud.size() == 0 && points.point_step > 0) {
    cloud.width = points.data.size() / points.point_step;
    cloud.height = 1;
    cloud.row_step = 0;
  }
  return cloud;
}

}  // namespace pillarize
