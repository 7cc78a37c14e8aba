#include "engine.hpp"

#include <memory>

#include "pillarize/voxelizer.hpp"

namespace pillarize::cli {
namespace {

Device parse_device(const std::string& text) {
  try {
    return Device::parse(text);
  } catch (const InvalidArgument& error) {
    throw UsageError(error.what());
  }
}

}  // namespace

Engine choose_engine(const VoxelizeOptions& options, const ResolvedSpec& spec) {
  if (const std::string& address = options.server.address; !address.empty()) {
    const auto client =
        std::make_shared<Client>(address, spec.to_spec(), client_options(options.server));
    const Voxelize call = [client](std::span<const Frame> frames) -> Result {
      return (*client)(frames);
    };
    return {address, [call] { return Voxelize(call); }};
  }
  const Device device = parse_device(options.device);
  require_device(device);
  return {describe(device), [device, stated = spec.to_spec()]() -> Voxelize {
            return [voxelizer = std::make_shared<Voxelizer>(stated, device)](auto frames) {
              return (*voxelizer)(frames);
            };
          }};
}

ClientOptions client_options(const ServerOptions& options) {
  ClientOptions client{.timeout = std::chrono::ceil<std::chrono::milliseconds>(
                           std::chrono::duration<double>(options.timeout_s))};
  if (options.tls || !options.ca.empty() || !options.cert.empty() || !options.server_name.empty()) {
    client.tls = {options.ca, options.cert, options.key, options.server_name};
  }
  return client;
}

}  // namespace pillarize::cli
