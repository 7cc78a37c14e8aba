#include "remote.hpp"

#include <memory>

#include "pillarize/client.hpp"

namespace pillarize::cli {
namespace {

ClientOptions client_options(const ServerOptions& options) {
  ClientOptions client{.timeout = std::chrono::ceil<std::chrono::milliseconds>(
                           std::chrono::duration<double>(options.timeout_s))};
  if (options.tls || !options.ca.empty() || !options.cert.empty() || !options.server_name.empty()) {
    client.tls = {options.ca, options.cert, options.key, options.server_name};
  }
  return client;
}

Engine connect(const ServerOptions& options, const ResolvedSpec& spec) {
  const auto client =
      std::make_shared<Client>(options.address, spec.to_spec(), client_options(options));
  return {options.address, [client]() -> Voxelize {
            return [client](auto frames) -> Result { return (*client)(frames); };
          }};
}

std::string health(const ServerOptions& options) {
  const ClientOptions client = client_options(options);
  check_health(options.address, client);
  const ServerInfo server = describe_server(options.address, client);
  return "pillarize-server " + server.version + " on " + server.device;
}

}  // namespace

extern "C" const Remote pillarize_module{connect, health};

}  // namespace pillarize::cli
