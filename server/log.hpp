#pragma once

#include <cstdint>
#include <string_view>

/// One line on stderr for each message. Any text is safe to pass: all but printable ASCII is
/// escaped, so that a client's words can neither forge a line nor drive a terminal.
namespace pillarize::server::log {

enum class Level : std::uint8_t { trace, debug, info, warn, error, critical, off };

/// From here on, the messages of gRPC and Protobuf go through this log too.
void configure(Level level, bool json);
bool enabled(Level level);
void write(Level level, std::string_view message);

inline void info(std::string_view message) { write(Level::info, message); }
inline void warn(std::string_view message) { write(Level::warn, message); }
inline void error(std::string_view message) { write(Level::error, message); }

/// Why the process is about to exit. No level hides it.
void fatal(std::string_view message);

}  // namespace pillarize::server::log
