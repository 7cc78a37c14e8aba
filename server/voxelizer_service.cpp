#include "server/services.hpp"

#include "pillarize/io/weights.hpp"
#include "pillarize/v1/voxelizer.grpc.pb.h"
#include "server/messages.hpp"

namespace pillarize::server {
namespace {

class VoxelizeExchange : public Exchange {
 public:
  explicit VoxelizeExchange(const Config& config) : config_(config) {}

  DecodedRequest decode(wire::Parts message, const Allocator& staging) override {
    v1::VoxelizeRequest request;
    // A request that is refused its memory has been parsed, and its reply still echoes its id.
    const Allocator after_id = [&](std::size_t bytes) {
      id_ = request.id();
      return staging(bytes);
    };
    std::function<void()> load;
    const wire::Pieces points =
        wire::parse_request(message, request, after_id, transport::spread, &load);
    id_ = request.id();
    compact_ = request.compact();
    DecodedRequest decoded = decode_request(request, points, config_);
    decoded.load = std::move(load);
    return decoded;
  }

  wire::Pieces encode(const Outcome& outcome) override {
    v1::VoxelizeReply reply;
    reply.set_id(id_);
    reply.set_compact(compact_ && outcome.status.ok());
    const wire::TensorPieces tensors = describe_outcome(outcome, reply);
    return wire::serialize_reply(reply, tensors);
  }

 private:
  const Config& config_;
  std::uint64_t id_ = 0;
  bool compact_ = false;
};

v1::DescribeReply description_of(const Config& config) {
  v1::DescribeReply reply;
  reply.set_version(PILLARIZE_SERVER_VERSION);
  reply.set_device(describe(config.device));
  for (const std::string& name : preset_names()) reply.add_presets(name);
  for (const auto& [name, spec] : config.models) {
    wire::encode(spec, (*reply.mutable_models())[name]);
  }
  for (const auto& [name, encoder] : config.encoders) {
    v1::Encoder& entry = (*reply.mutable_encoders())[name];
    entry.set_channels(static_cast<std::int64_t>(encoder.channels()));
    entry.set_features(static_cast<std::int64_t>(encoder.features()));
    entry.set_checksum(io::checksum(encoder));
  }
  for (const LimitKey& key : limit_keys) {
    (*reply.mutable_limits())[std::string(key.name)] = config.limits.*key.member;
  }
  return reply;
}

using Generated = v1::Voxelizer;
using RawService =
    Generated::WithRawCallbackMethod_Voxelize<Generated::WithRawCallbackMethod_VoxelizeStream<
        Generated::WithRawCallbackMethod_Describe<Generated::Service>>>;

class VoxelizerService : public RawService {
 public:
  explicit VoxelizerService(GrpcCalls& calls)
      : calls_(calls), description_(description_of(calls.engine().config())) {}

  grpc::ServerUnaryReactor* Voxelize(grpc::CallbackServerContext* context,
                                     const grpc::ByteBuffer* request,
                                     grpc::ByteBuffer* reply) override {
    return calls_.unary(context, request, reply, make_exchange());
  }

  GrpcCalls::Stream* VoxelizeStream(grpc::CallbackServerContext* context) override {
    return calls_.stream(context, [this] { return make_exchange(); });
  }

  grpc::ServerUnaryReactor* Describe(grpc::CallbackServerContext* context,
                                     const grpc::ByteBuffer* request,
                                     grpc::ByteBuffer* reply) override {
    return answer<v1::DescribeRequest>(context, request, reply,
                                       [&](auto&) { return description_; });
  }

 private:
  [[nodiscard]] std::shared_ptr<Exchange> make_exchange() const {
    return std::make_shared<VoxelizeExchange>(calls_.engine().config());
  }

  GrpcCalls& calls_;
  v1::DescribeReply description_;
};

}  // namespace

std::unique_ptr<grpc::Service> make_voxelizer_service(GrpcCalls& calls) {
  return std::make_unique<VoxelizerService>(calls);
}

}  // namespace pillarize::server
