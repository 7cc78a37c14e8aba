// A unary gRPC server that computes nothing, and a generated stub, both with a warm allocator.
// It is the floor for Protobuf: the stub reuses its messages, and the reply is held ready.
//
//   bare_grpc REPLY_BYTES                          serves, and prints its port
//   bare_grpc REPLY_BYTES REQUEST_BYTES PAUSE_MS   times it, and prints p50 and p99

#include <grpcpp/create_channel.h>
#include <grpcpp/server_builder.h>
#include <malloc.h>

#include <climits>
#include <iostream>

#include "child.hpp"
#include "measure.hpp"
#include "pillarize/v1/voxelizer.grpc.pb.h"
#include "proto/grpc_start.hpp"

namespace pillarize::bench {
namespace {

class BareService : public v1::Voxelizer::WithRawCallbackMethod_Voxelize<v1::Voxelizer::Service> {
 public:
  explicit BareService(std::size_t bytes) { reply_.mutable_voxels()->assign(bytes, 1); }

  grpc::ServerUnaryReactor* Voxelize(grpc::CallbackServerContext* context,
                                     const grpc::ByteBuffer* request,
                                     grpc::ByteBuffer* reply) override {
    grpc::ByteBuffer received = *request;
    v1::VoxelizeRequest parsed;
    grpc::Status status =
        grpc::SerializationTraits<v1::VoxelizeRequest>::Deserialize(&received, &parsed);
    bool owned = false;
    if (status.ok()) {
      status = grpc::SerializationTraits<v1::VoxelizeReply>::Serialize(reply_, reply, &owned);
    }
    grpc::ServerUnaryReactor* reactor = context->DefaultReactor();
    reactor->Finish(status);
    return reactor;
  }

 private:
  v1::VoxelizeReply reply_;
};

void serve(std::size_t reply_bytes) {
  BareService service(reply_bytes);
  int port = 0;
  grpc::ServerBuilder builder;
  builder.AddListeningPort("127.0.0.1:0", grpc::InsecureServerCredentials(), &port);
  builder.SetMaxReceiveMessageSize(INT_MAX).RegisterService(&service);
  const auto server = builder.BuildAndStart();
  std::cout << port << '\n' << std::flush;
  server->Wait();
}

Latency time_calls(std::size_t reply_bytes, std::size_t request_bytes, int pause_ms) {
  Child server({"bare_grpc", std::to_string(reply_bytes)});
  grpc::ChannelArguments arguments;
  arguments.SetMaxReceiveMessageSize(INT_MAX);
  arguments.SetInt(GRPC_ARG_ENABLE_HTTP_PROXY, 0);
  v1::Voxelizer::Stub stub(grpc::CreateCustomChannel(
      "127.0.0.1:" + server.answer(), grpc::InsecureChannelCredentials(), arguments));

  const std::string points(request_bytes, 1);
  v1::VoxelizeRequest request;
  v1::VoxelizeReply reply;
  return measure(
      std::chrono::milliseconds(pause_ms),
      [&](unsigned) {
        request.clear_points();
        request.add_points(points);
        grpc::ClientContext context;
        return stub.Voxelize(&context, request, &reply);
      },
      [&](unsigned, const grpc::Status& status) {
        if (!status.ok() || reply.voxels().size() != reply_bytes) {
          throw std::runtime_error("the bare call failed: " + status.error_message());
        }
      });
}

}  // namespace
}  // namespace pillarize::bench

int main(int argc, char** argv) {
  pillarize::wire::start_grpc();
  mallopt(M_MMAP_MAX, 0);
  mallopt(M_TRIM_THRESHOLD, INT_MAX);
  if (argc == 2) pillarize::bench::serve(std::stoul(argv[1]));
  if (argc != 4) return 2;
  const auto latency =
      pillarize::bench::time_calls(std::stoul(argv[1]), std::stoul(argv[2]), std::stoi(argv[3]));
  std::cout << latency.p50_ms << '\n' << latency.p99_ms << '\n';
  return 0;
}
