#include "server/log.hpp"

#include <google/protobuf/stubs/common.h>
#include <spdlog/logger.h>
#include <spdlog/sinks/stdout_sinks.h>

#include <memory>
#include <mutex>
#include <nlohmann/json.hpp>
#include <string>

// From Protobuf 22 on, both log through Abseil.
#if GOOGLE_PROTOBUF_VERSION >= 4022000
#include <absl/log/globals.h>
#include <absl/log/initialize.h>
#include <absl/log/log_sink_registry.h>
#else
#include <google/protobuf/stubs/logging.h>
#include <grpc/support/log.h>
#endif

namespace pillarize::server::log {
namespace {

static_assert(static_cast<int>(Level::off) == spdlog::level::off);

spdlog::level::level_enum to_spdlog(Level level) {
  return static_cast<spdlog::level::level_enum>(level);
}

spdlog::logger& logger() {
  // Never destroyed, since gRPC's threads outlast main().
  static auto& instance =
      *new spdlog::logger("pillarize", std::make_shared<spdlog::sinks::stderr_sink_mt>());
  return instance;
}

/// Protobuf logs each request that has invalid UTF-8, so it gets a level that is off by default.
void relay(std::string_view file, bool is_fatal, std::string_view message) {
  if (is_fatal) return fatal(message);
  write(file.find("protobuf") == std::string_view::npos ? Level::warn : Level::debug, message);
}

#if GOOGLE_PROTOBUF_VERSION >= 4022000
void capture_libraries() {
  struct Sink : absl::LogSink {
    void Send(const absl::LogEntry& entry) override {
      relay(entry.source_filename(), entry.log_severity() == absl::LogSeverity::kFatal,
            entry.text_message());
    }
  };
  absl::InitializeLog();
  absl::SetStderrThreshold(absl::LogSeverityAtLeast::kInfinity);
  absl::AddLogSink(new Sink);
}
#else
void capture_libraries() {
  using google::protobuf::LogLevel;
  google::protobuf::SetLogHandler(
      [](LogLevel level, const char* file, int, const std::string& text) {
        relay(file, level == google::protobuf::LOGLEVEL_FATAL, text);
      });
  gpr_set_log_function([](gpr_log_func_args* entry) { relay(entry->file, false, entry->message); });
}
#endif

}  // namespace

void configure(Level level, bool json) {
  static std::once_flag captured;
  std::call_once(captured, capture_libraries);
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
