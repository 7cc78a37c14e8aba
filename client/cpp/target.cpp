#include "client/cpp/target.hpp"

#include <string>
#include <utility>

#include "pillarize/limits.hpp"
#include "pillarize/text.hpp"
#include "proto/grpc_buffer.hpp"
#include "proto/spec.hpp"

namespace pillarize::sdk {
namespace {

std::unique_ptr<Target> target_of(const Spec& spec) {
  auto target = std::make_unique<Target>(Target{.spec = resolve(spec)});
  wire::encode(target->spec.to_spec(), *target->request.mutable_spec());
  return target;
}

std::unique_ptr<Target> target_of(const ServerInfo& server, const Spec& keys,
                                  const ClientOptions& options) {
  const Spec& model = wire::find_model(server.models, options.model);
  auto target = target_of(merge(model, keys));
  target->request.set_model(options.model);
  wire::encode(model, *target->request.mutable_model_spec());
  target->request.set_canvas(options.canvas);
  target->request.set_channels_last(options.channels_last);

  if (const auto encoder = server.encoders.find(options.model); encoder != server.encoders.end()) {
    target->outputs = {.features = encoder->second.features,
                       .canvas = options.canvas,
                       .channels_last = options.channels_last};
    if (target->outputs.features < 1 || target->outputs.features > limits::channels) {
      throw ServiceError("the server's encoder cannot have " + to_text(target->outputs.features) +
                         " features");
    }
  } else if (options.canvas) {
    throw InvalidArgument("a canvas needs an encoder, and the model " + quote(options.model) +
                          " has none");
  }
  return target;
}

}  // namespace

ServerInfo describe(Connections& connections, const Deadline& deadline) {
  const wire::Received message(connections.channel().call(
      "/pillarize.v1.Voxelizer/Describe", wire::to_buffer(wire::serialize(v1::DescribeRequest())),
      deadline));
  v1::DescribeReply reply;
  wire::parse(message.parts(), reply, {}, {});
  ServerInfo info{.version = reply.version(),
                  .device = reply.device(),
                  .presets{reply.presets().begin(), reply.presets().end()},
                  .limits{reply.limits().begin(), reply.limits().end()}};
  for (const auto& model : reply.models()) info.models[model.first] = wire::decode(model.second);
  for (const auto& [name, encoder] : reply.encoders())
    info.encoders[name] = {encoder.channels(), encoder.features(), encoder.checksum()};
  return info;
}

LazyTarget::LazyTarget(Spec keys, const ClientOptions& options) : keys_(std::move(keys)) {
  if (!options.model.empty()) return;
  if (options.canvas) throw InvalidArgument("a canvas needs a model that has an encoder");
  target_ = target_of(keys_);
}

/// The lock is not held while asking, so that each caller keeps to its own deadline.
const Target& LazyTarget::get(Connections& connections, const Deadline& deadline) {
  std::unique_lock lock(mutex_);
  if (target_) return *target_;
  lock.unlock();
  auto fresh = target_of(describe(connections, deadline), keys_, connections.options());
  lock.lock();
  if (!target_) target_ = std::move(fresh);
  return *target_;
}

}  // namespace pillarize::sdk
