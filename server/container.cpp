#include "server/config.hpp"

#include <algorithm>
#include <cstdint>
#include <fstream>

namespace pillarize::server {

// A file that is absent, or says "max", gives no number.
Config defaults_within(const std::filesystem::path& control_group) {
  Config config;
  std::int64_t quota = 0;
  std::int64_t period = 0;
  if (std::ifstream file(control_group / "cpu.max"); file >> quota >> period) {
    config.cpu_workers =
        static_cast<int>(std::min<std::int64_t>(config.cpu_workers, (quota + period - 1) / period));
  }
  std::int64_t memory = 0;
  if (std::ifstream file(control_group / "memory.max"); file >> memory) {
    // gRPC may take a third quarter, for messages that are still arriving.
    Limits& limits = config.limits;
    limits.memory_bytes = std::min(limits.memory_bytes, memory / 4);
    limits.shared_bytes = std::min(limits.shared_bytes, memory / 4);
    limits.request_bytes = std::min(limits.request_bytes, memory / 8);
    limits.workspace_bytes = std::min(limits.workspace_bytes, memory / 8 / config.cpu_workers);
  }
  return config;
}

}  // namespace pillarize::server
