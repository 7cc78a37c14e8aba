// The one suite, over every transport and both of the server's devices.

#include <csignal>
#include <map>

#include "harness.hpp"
#include "support/device_memory.hpp"
#include "support/implementation.hpp"

namespace pillarize::test {
namespace {

/// Started when first needed, and stopped after the last test.
class Servers : public testing::Environment {
 public:
  const ServerProcess& on(Device device, bool local) {
    const std::string name = device.name() + (local ? "-unix" : "-tcp");
    const std::string listen = local ? "unix:" + folder_ / name : "127.0.0.1:0";
    const std::vector<std::string> flags{"--device", device.name()};
    return running_.try_emplace(name, listen, flags).first->second;
  }

  void TearDown() override {
    for (auto& [name, server] : running_) {
      server.signal(SIGTERM);
      EXPECT_EQ(server.wait(), 0) << name;
    }
    running_.clear();
  }

 private:
  Folder folder_;
  std::map<std::string, ServerProcess> running_;
};

Servers& servers = *static_cast<Servers*>(testing::AddGlobalTestEnvironment(new Servers));

struct Route {
  std::string name;
  Transport transport;
  bool streamed = false;
};

Implementation through(const Route& route, Device device) {
  const bool to_gpu = route.transport == Transport::device_memory;
  const bool local = to_gpu || route.transport == Transport::shared_memory;
  const ClientOptions usual{.timeout = 5min, .compact = route.transport != Transport::dense};
  const auto call = [=](Client& client, std::span<const Frame> frames) {
    const RequestOptions options{.output = to_gpu ? device : Device::cpu()};
    const Reply reply =
        route.streamed ? client.submit(frames, options).get() : client(frames, options);
    if (frames.size() < 100) {
      EXPECT_EQ(reply.transport, route.transport);
    }
    return copy_to(Device::cpu(), reply);
  };

  const auto make = [=](const Spec& spec) -> Voxelize {
    const auto client = std::make_shared<Client>(servers.on(device, local).address, spec, usual);
    return [=](std::span<const Frame> frames) { return call(*client, frames); };
  };
  // Each encoder needs a server that has it, which is quicker to start in this process.
  const auto make_encoder = [=](const Spec& spec, const Encoding& encoding) -> Voxelize {
    const auto server =
        std::make_shared<TestServer>(server::Config{.device = device,
                                                    .workers = 1,
                                                    .models = {{"model", spec}},
                                                    .encoders = {{"model", encoding.encoder}}});
    ClientOptions options = usual;
    options.model = "model";
    options.canvas = encoding.canvas;
    options.channels_last = encoding.channels_last;
    return [=](std::span<const Frame> frames) {
      Client client(local ? server->local : server->tcp, {}, options);
      return call(client, frames);
    };
  };
  return {route.name + (device.is_cuda() ? "_cuda" : "_cpu"), device.is_cuda(), make, make_encoder};
}

std::vector<Implementation> implementations() {
  std::vector<Implementation> all;
  for (const Route& route :
       {Route{"dense", Transport::dense}, Route{"compact", Transport::compact},
        Route{"stream", Transport::compact, true}, Route{"shared", Transport::shared_memory}}) {
    all.push_back(through(route, Device::cpu()));
    all.push_back(through(route, Device::cuda()));
  }
  all.push_back(through({"device", Transport::device_memory}, Device::cuda()));
  return all;
}

}  // namespace

INSTANTIATE_TEST_SUITE_P(Service, Contract, testing::ValuesIn(implementations()),
                         testing::PrintToStringParamName());

}  // namespace pillarize::test
