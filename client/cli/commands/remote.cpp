#include "remote.hpp"

#include <memory>

#include "pillarize/client.hpp"
#include "pillarize/text.hpp"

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

Settings settle_model(const VoxelizeOptions& options) {
  const std::string& name = options.server.model;
  const ServerInfo server = describe_server(options.server.address, client_options(options.server));
  const auto model = server.models.find(name);
  if (model == server.models.end()) {
    throw UsageError("there is no model " + quote(name) + "; the server has " +
                     join(server.models | std::views::keys));
  }
  const auto encoder = server.encoders.find(name);
  SpecOptions stated = options.spec;
  stated.keys = merge(model->second, stated.keys);
  Settings settings = settle(stated, encoder != server.encoders.end());
  if (encoder != server.encoders.end()) {
    settings.outputs = {encoder->second.features, options.encoder.canvas,
                        options.encoder.channels_last};
    settings.weights_checksum = encoder->second.checksum;
  }
  return settings;
}

Engine connect(const ServerOptions& options, const Settings& settings) {
  ClientOptions wanted = client_options(options);
  wanted.model = options.model;
  wanted.canvas = settings.outputs.canvas;
  wanted.channels_last = settings.outputs.channels_last;
  const auto client = std::make_shared<Client>(options.address, settings.spec.to_spec(), wanted);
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

extern "C" const Remote pillarize_module{settle_model, connect, health};

}  // namespace pillarize::cli
