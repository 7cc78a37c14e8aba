#include "client/cpp/target.hpp"

#include <set>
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

std::unique_ptr<Target> target_of(const v1::DescribeReply& server, const Spec& keys,
                                  const ClientOptions& options) {
  const auto model = server.models().find(options.model);
  if (model == server.models().end()) {
    std::set<std::string> names;
    for (const auto& other : server.models()) names.insert(other.first);
    throw InvalidArgument("there is no model " + quote(options.model) + "; this server has " +
                          (names.empty() ? "none" : join(names)));
  }
  auto target = target_of(merge(wire::decode(model->second), keys));
  target->request.set_model(options.model);
  *target->request.mutable_model_spec() = model->second;
  target->request.set_canvas(options.canvas);
  target->request.set_channels_last(options.channels_last);

  if (const auto encoder = server.encoders().find(options.model);
      encoder != server.encoders().end()) {
    target->outputs = {.features = encoder->second.features(),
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

v1::DescribeReply describe(Connections& connections, const Deadline& deadline) {
  const wire::Received message(connections.channel().call(
      "/pillarize.v1.Voxelizer/Describe", wire::to_buffer(wire::serialize(v1::DescribeRequest())),
      deadline));
  v1::DescribeReply reply;
  wire::parse(message.parts(), reply, {}, {});
  return reply;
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
