#include "pillarize/device.hpp"

#include <charconv>

#include "core/text.hpp"
#include "cpu/vector.hpp"
#include "cuda/cuda.hpp"

namespace pillarize {

Device Device::automatic() {
  try {
    require_device(cuda());
    return cuda();
  } catch (const DeviceUnavailable&) {
    return cpu();
  }
}

Device Device::parse(std::string_view text) {
  if (text == "auto") return automatic();
  if (text == "cpu") return cpu();
  if (text == "cuda") return cuda();
  if (constexpr std::string_view prefix = "cuda:"; text.starts_with(prefix)) {
    const char* end = text.data() + text.size();
    int index = -1;
    if (std::from_chars(text.data() + prefix.size(), end, index).ptr == end && index >= 0) {
      return cuda(index);
    }
  }
  refuse("device: ", quote(text), " is not one of auto, cpu, cuda, cuda:N");
}

std::string Device::name() const { return is_cuda() ? concat("cuda:", index) : "cpu"; }

void require_device(Device device) {
  if (device.is_cuda()) cuda::require(device.index);
}

void synchronize(Device device) {
  if (device.is_cuda()) cuda::synchronize(device.index);
}

std::string describe(Device device) {
  return concat(device.name(), " (",
                device.is_cuda() ? cuda::product_name(device.index) : cpu::instruction_set(), ")");
}

}  // namespace pillarize
