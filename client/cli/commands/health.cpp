#include "module.hpp"
#include "remote.hpp"
#include "report/console.hpp"

namespace pillarize::cli {

Exit run_health(const ServerOptions& options) {
  print_line(options.address + " is ready: " + load<Remote>().health(options));
  return Exit::done;
}

}  // namespace pillarize::cli
