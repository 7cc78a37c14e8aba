#include "server/services.hpp"

#include <tuple>

#include "inference.grpc.pb.h"
#include "server/inference/codec.hpp"

namespace pillarize::server {
namespace {

using grpc::ByteBuffer;
using Context = grpc::CallbackServerContext;
using Reactor = grpc::ServerUnaryReactor;

class InferExchange : public Exchange {
 public:
  explicit InferExchange(const oip::Models& models) : models_(models) {}

  DecodedRequest decode(wire::Parts message, const Allocator& staging) override {
    return oip::decode(message, models_, staging, wanted_);
  }

  wire::Pieces encode(const Outcome& outcome) override {
    return oip::encode(wanted_, outcome.result);
  }

 private:
  const oip::Models& models_;
  oip::Wanted wanted_;
};

using Generated = inference::GRPCInferenceService;
using ServerMethods =
    Generated::WithRawCallbackMethod_ServerLive<Generated::WithRawCallbackMethod_ServerReady<
        Generated::WithRawCallbackMethod_ServerMetadata<Generated::Service>>>;
using AllMethods = Generated::WithRawCallbackMethod_ModelReady<
    Generated::WithRawCallbackMethod_ModelMetadata<Generated::WithRawCallbackMethod_ModelConfig<
        Generated::WithRawCallbackMethod_ModelInfer<ServerMethods>>>>;

class InferenceService : public AllMethods {
 public:
  explicit InferenceService(GrpcCalls& calls) : calls_(calls), models_(calls.engine().config()) {}

  Reactor* ServerLive(Context* context, const ByteBuffer* request, ByteBuffer* reply) override {
    return answer<inference::ServerLiveRequest>(context, request, reply, [](const auto&) {
      inference::ServerLiveResponse response;
      response.set_live(true);
      return response;
    });
  }

  Reactor* ServerReady(Context* context, const ByteBuffer* request, ByteBuffer* reply) override {
    return answer<inference::ServerReadyRequest>(context, request, reply, [&](const auto&) {
      return readiness<inference::ServerReadyResponse>();
    });
  }

  Reactor* ServerMetadata(Context* context, const ByteBuffer* request, ByteBuffer* reply) override {
    return answer<inference::ServerMetadataRequest>(context, request, reply, [](const auto&) {
      inference::ServerMetadataResponse response;
      response.set_name("pillarize");
      response.set_version(PILLARIZE_SERVER_VERSION);
      response.add_extensions("model_configuration");
      response.add_extensions("parameters");
      return response;
    });
  }

  Reactor* ModelReady(Context* context, const ByteBuffer* request, ByteBuffer* reply) override {
    return answer<inference::ModelReadyRequest>(context, request, reply, [&](const auto& model) {
      try {
        std::ignore = models_.find(model.name(), model.version());
      } catch (const wire::Refusal&) {
        return inference::ModelReadyResponse();
      }
      return readiness<inference::ModelReadyResponse>();
    });
  }

  Reactor* ModelMetadata(Context* context, const ByteBuffer* request, ByteBuffer* reply) override {
    return answer<inference::ModelMetadataRequest>(context, request, reply, [&](const auto& model) {
      return models_.metadata(model.name(), model.version());
    });
  }

  Reactor* ModelConfig(Context* context, const ByteBuffer* request, ByteBuffer* reply) override {
    return answer<inference::ModelConfigRequest>(context, request, reply, [&](const auto& model) {
      return models_.config(model.name(), model.version());
    });
  }

  Reactor* ModelInfer(Context* context, const ByteBuffer* request, ByteBuffer* reply) override {
    return calls_.unary(context, request, reply, std::make_shared<InferExchange>(models_));
  }

 private:
  template <typename Response>
  [[nodiscard]] Response readiness() const {
    Response response;
    response.set_ready(calls_.engine().is_open());
    return response;
  }

  GrpcCalls& calls_;
  oip::Models models_;
};

}  // namespace

std::unique_ptr<grpc::Service> make_inference_service(GrpcCalls& calls) {
  return std::make_unique<InferenceService>(calls);
}

}  // namespace pillarize::server
