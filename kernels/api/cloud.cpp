#include "pillarize/cloud.hpp"

#include "core/text.hpp"

namespace pillarize {

Cloud Cloud::packed(std::span<const float> values, std::size_t columns, Device device) {
  return packed(values, std::vector<std::string>(columns), device);
}

Cloud Cloud::packed(std::span<const float> values, const std::vector<std::string>& columns,
                    Device device) {
  return packed(std::as_bytes(values), ScalarType::float32, columns, device);
}

Cloud Cloud::packed(std::span<const std::byte> bytes, ScalarType type,
                    const std::vector<std::string>& columns, Device device) {
  const std::size_t size = size_of(type);
  const std::size_t step = columns.size() * size;
  if (step == 0 || bytes.size() % step != 0) {
    refuse(bytes.size(), " bytes are not whole rows of ", columns.size(), " ", name_of(type),
           " columns");
  }
  Cloud cloud{.data = bytes, .device = device, .width = bytes.size() / step, .point_step = step};
  cloud.fields.reserve(columns.size());
  for (const std::string& name : columns) {
    cloud.fields.push_back({name, static_cast<std::uint32_t>(cloud.fields.size() * size), type});
  }
  return cloud;
}

void Cloud::move_origin(const std::array<double, 3>& origin) {
  if (!transform) transform = {1, 0, 0, 0, 0, 1, 0, 0, 0, 0, 1, 0};
  for (std::size_t axis = 0; axis < 3; ++axis) (*transform)[4 * axis + 3] -= origin[axis];
}

}  // namespace pillarize
