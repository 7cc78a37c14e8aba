#include "server/log.hpp"

#include <spdlog/logger.h>
#include <spdlog/sinks/stdout_sinks.h>

#include <memory>
#include <nlohmann/json.hpp>
#include <string>

namespace pillarize::server::log {
namespace {

static_assert(static_cast<int>(Level::off) == spdlog::level::off);

spdlog::level::level_enum to_spdlog(Level level) {
  return static_cast<spdlog::level::level_enum>(level);
}

spdlog::logger& logger() {
  static spdlog::logger instance("pillarize", std::make_shared<spdlog::sinks::stderr_sink_mt>());
  return instance;
}

}  // namespace

void configure(Level level, bool json) {
  logger().set_level(to_spdlog(level));
  logger().set_pattern(
      json ? R"({"time":"%Y-%m-%dT%T.%eZ","level":"%l","message":"%v"})" : "%Y-%m-%dT%T.%eZ %l: %v",
      spdlog::pattern_time_type::utc);
}

bool enabled(Level level) { return logger().should_log(to_spdlog(level)); }

void write(Level level, std::string_view message) {
  if (!enabled(level)) return;
  const std::string quoted =
      nlohmann::json(message).dump(-1, ' ', true, nlohmann::json::error_handler_t::replace);
  logger().log(to_spdlog(level), spdlog::string_view_t(&quoted[1], quoted.size() - 2));
}

void fatal(std::string_view message) {
  logger().set_level(spdlog::level::critical);
  write(Level::critical, message);
}

}  // namespace pillarize::server::log
