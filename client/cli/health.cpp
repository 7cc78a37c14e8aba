#include <fmt/format.h>

#include "console.hpp"
#include "engine.hpp"

namespace pillarize::cli {

Exit run_health(const ServerOptions& options) {
  const ClientOptions client = client_options(options);
  check_health(options.address, client);
  const ServerInfo server = describe_server(options.address, client);
  print_line(fmt::format("{} is ready: pillarize-server {} on {}", options.address, server.version,
                         server.device));
  return Exit::done;
}

}  // namespace pillarize::cli
