#pragma once

#include <grpcpp/channel.h>
#include <grpcpp/generic/generic_stub.h>
#include <grpcpp/security/credentials.h>

#include <memory>
#include <mutex>
#include <string>

#include "client/cpp/deadline.hpp"
#include "pillarize/client.hpp"

namespace pillarize::sdk {

/// A gRPC channel that spreads calls over an address's healthy replicas, and retries them.
class Channel {
 public:
  /// Throws InvalidArgument for an address or TLS files that cannot be used.
  Channel(std::string address, const ClientOptions& options);

  /// A unary call. It ends on time even if the server has frozen halfway through reading it.
  grpc::ByteBuffer call(const std::string& method, const grpc::ByteBuffer& request,
                        const Deadline& deadline);

  /// Throws unless the server says that it is serving.
  void check_health(const Deadline& deadline);

  /// The channel to start a call on.
  std::shared_ptr<grpc::Channel> current();

 private:
  [[noreturn]] void fail(const grpc::Status& status, const Deadline& deadline) const;

  std::string address_;
  bool wait_for_ready_;
  bool has_tls_;
  grpc::ChannelArguments arguments_;
  std::shared_ptr<grpc::ChannelCredentials> credentials_;

  std::mutex mutex_;
  std::shared_ptr<grpc::Channel> channel_;
  Clock::time_point opened_;
};

}  // namespace pillarize::sdk
