#include "support/environment.hpp"

#include <cstdlib>

#include "pillarize/device.hpp"
#include "pillarize/error.hpp"

namespace pillarize::test {
namespace {

std::filesystem::path folder(const char* variable, const char* otherwise) {
  const char* value = std::getenv(variable);
  return value != nullptr ? value : otherwise;
}

}  // namespace

std::optional<std::string> missing_gpu() {
  try {
    require_device(Device::cuda());
    return std::nullopt;
  } catch (const DeviceUnavailable& error) {
    if (std::getenv("PILLARIZE_REQUIRE_GPU") != nullptr) {
      ADD_FAILURE() << "PILLARIZE_REQUIRE_GPU is set, but " << error.what();
    }
    return error.what();
  }
}

std::filesystem::path data_folder() { return folder("PILLARIZE_TEST_DATA", ""); }

std::filesystem::path golden_folder() { return folder("PILLARIZE_GOLDEN", GOLDEN_FOLDER); }

}  // namespace pillarize::test
