#include <csignal>
#include <cstdio>
#include <exception>

#include "options.hpp"
#include "report/console.hpp"

int main(int argc, char** argv) {
  using namespace pillarize::cli;
  // A write past `ulimit -f` then fails as one to a full disk does.
  std::signal(SIGXFSZ, SIG_IGN);
  Exit status = Exit::failed;
  try {
    status = run(argc, argv);
  } catch (const UsageError& error) {
    print_error(error.what());
    status = Exit::usage;
  } catch (const std::exception& error) {
    print_error(message_of(error));
  }
  if (std::fflush(stdout) != 0 || std::ferror(stdout) != 0) {
    print_error("cannot write to standard output");
    status = Exit::failed;
  }
  return static_cast<int>(status);
}
