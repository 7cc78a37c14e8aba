// The least that a gRPC server can do: it parses nothing, computes nothing and copies nothing. Any
// call gets the bytes of the file in FOLDER whose name is the size of its request.
//
//   bare_replies --listen ADDRESS FOLDER

#include <grpcpp/generic/async_generic_service.h>
#include <grpcpp/server_builder.h>
#include <malloc.h>

#include <climits>
#include <filesystem>
#include <fstream>
#include <iostream>
#include <map>
#include <sstream>
#include <string>

namespace {

using Replies = std::map<std::size_t, grpc::ByteBuffer>;

class Call : public grpc::ServerGenericBidiReactor {
 public:
  explicit Call(const Replies& replies) : replies_(replies) { StartRead(&message_); }

 private:
  void OnReadDone(bool /*ok*/) override {
    message_ = replies_.at(message_.Length());
    StartWriteAndFinish(&message_, {}, grpc::Status::OK);
  }
  void OnDone() override { delete this; }

  const Replies& replies_;
  grpc::ByteBuffer message_;
};

class Service : public grpc::CallbackGenericService {
 public:
  explicit Service(const std::filesystem::path& folder) {
    for (const auto& file : std::filesystem::directory_iterator(folder)) {
      std::ostringstream bytes;
      bytes << std::ifstream(file.path()).rdbuf();
      const grpc::Slice slice(bytes.str());
      replies_[std::stoul(file.path().filename())] = grpc::ByteBuffer(&slice, 1);
    }
  }

  Call* CreateReactor(grpc::GenericCallbackServerContext* /*context*/) override {
    return new Call(replies_);
  }

 private:
  Replies replies_;
};

}  // namespace

int main(int argc, char** argv) {
  if (argc != 4) return 2;
  mallopt(M_MMAP_MAX, 0);
  mallopt(M_TRIM_THRESHOLD, INT_MAX);
  const std::string address = argv[2];
  Service service(argv[3]);
  int port = 0;
  grpc::ServerBuilder builder;
  builder.AddListeningPort(address, grpc::InsecureServerCredentials(), &port);
  builder.SetMaxReceiveMessageSize(INT_MAX).RegisterCallbackGenericService(&service);
  const auto server = builder.BuildAndStart();
  std::cout << "listening on " << address.substr(0, address.rfind(':') + 1) << port << '\n'
            << std::flush;
  server->Wait();
}
