#include "pillarize/ros.hpp"

#include <algorithm>

#include "core/text.hpp"
#include "cuda/cuda.hpp"

namespace pillarize {
namespace {

/// Whether the data has room for a point that the width and height leave out.
bool has_uncounted_points(const Cloud& cloud) {
  const std::size_t step = cloud.point_step;
  // Data that is too short is refused when the cloud is used.
  if (cloud.data.empty() || step == 0 || cloud.width > cloud.data.size() / step) return false;
  // A single row needs no padding, so a row step of whole points there is the data's size.
  const bool may_be_padded = cloud.height > 1 || cloud.row_step % step != 0;
  const std::size_t row_step = std::max(may_be_padded ? cloud.row_step : 0, cloud.width * step);
  return (cloud.data.size() - step) / cloud.height >= row_step;
}

}  // namespace

Cloud repair_extent(Cloud cloud) {
  if ((cloud.width == 0 || cloud.height == 0) && !cloud.data.empty()) {
    const bool whole = cloud.point_step != 0 && cloud.data.size() % cloud.point_step == 0;
    // Rows may be padded, and then only the width tells the points from the padding.
    const bool padded = cloud.width != 0 && cloud.row_step > cloud.width * cloud.point_step;
    if (!whole || padded) {
      refuse("the cloud has a width of ", cloud.width, " and a height of ", cloud.height, ", but ",
             cloud.data.size(), " bytes, which are not plain rows of points with a ",
             "point_step of ", cloud.point_step);
    }
    cloud.width = cloud.data.size() / cloud.point_step;
    cloud.height = 1;
  }
  if (has_uncounted_points(cloud)) {
    refuse("the cloud has a width of ", cloud.width, " and a height of ", cloud.height, ", but ",
           cloud.data.size(), " bytes, which hold more points with a point_step of ",
           cloud.point_step, "; count them all, or cut the data to those that are meant");
  }
  if (cloud.height == 1) cloud.row_step = 0;
  return cloud;
}

void point_at(Cloud& cloud, const void* address) {
  if (cloud.size() == 0) return;
  if (address == nullptr) refuse("the message's data is a null pointer");
  const std::size_t row = cloud.width * cloud.point_step;
  const std::size_t bytes = (cloud.height - 1) * std::max(cloud.row_step, row) + row;
  cloud.data = {static_cast<const std::byte*>(address), bytes};
  cloud.device = cuda::locate(address);
}

Cloud swap_bytes(Cloud cloud) {
  if (cloud.device.is_cuda()) refuse("a big-endian cloud cannot be read on ", cloud.device.name());
  const std::span<const std::byte> from = cloud.data;
  const auto to = std::make_shared<std::vector<std::byte>>(from.size());
  const std::size_t row_step = std::max(cloud.row_step, cloud.width * cloud.point_step);
  // Whatever lies outside the data is skipped here, and refused when the cloud is used.
  for (std::size_t i = 0; i < std::min(cloud.size(), from.size()); ++i) {
    for (const Field& field : cloud.fields) {
      const std::size_t size = size_of(field.type);
      const std::size_t at =
          i / cloud.width * row_step + i % cloud.width * cloud.point_step + field.offset;
      if (at >= from.size() || size > from.size() - at) break;
      std::ranges::reverse_copy(from.subspan(at, size), &(*to)[at]);
    }
  }
  cloud.data = *to;
  cloud.owner = to;
  return cloud;
}

}  // namespace pillarize
