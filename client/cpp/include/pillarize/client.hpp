#pragma once

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <span>
#include <stop_token>
#include <string>
#include <string_view>
#include <vector>

#include "pillarize/cloud.hpp"
#include "pillarize/device.hpp"
#include "pillarize/memory.hpp"
#include "pillarize/result.hpp"
#include "pillarize/service_error.hpp"
#include "pillarize/spec.hpp"

namespace pillarize {

/// PEM files. An empty `Tls{}` checks the server against the system's authorities.
struct Tls {
  /// The authority that signed the server's certificate.
  std::filesystem::path ca{};
  /// This client's certificate and key, for mutual TLS.
  std::filesystem::path cert{};
  std::filesystem::path key{};
  /// The name in the server's certificate, if it is not the one in the address.
  std::string server_name{};
};

struct ClientOptions {
  /// The longest that a call may take, retries included.
  std::chrono::milliseconds timeout = std::chrono::seconds(30);
  /// Plain text if unset. A `unix:` address takes none: the socket's file mode guards it.
  std::optional<Tls> tls{};
  /// Waits, up to the timeout, for a server that cannot be reached, instead of failing at once.
  bool wait_for_ready = false;
  /// With a `unix:` address, moves points and results through shared memory.
  bool shared_memory = true;
  /// Over gRPC, asks for replies without padding and restores it here.
  bool compact = true;
  /// submit() waits while this many calls are unanswered. Shared memory takes at most 16.
  std::size_t max_in_flight = 4;
  /// Runs every 20 ms on a thread that waits for the server, as a language needs in order to handle
  /// its signals. If it throws, the call is abandoned with that exception.
  std::function<void()> while_waiting{};
  /// One of the server's models, whose spec the client's own keys then override. If it has an
  /// encoder, replies have its `features`.
  std::string model{};
  /// Also the encoder's canvas: [frames, C, ny, nx], or [frames, ny, nx, C] with `channels_last`.
  bool canvas = false;
  bool channels_last = false;
};

/// Settings of one call. None of them changes a value.
struct RequestOptions {
  /// Replaces ClientOptions::timeout.
  std::optional<std::chrono::milliseconds> timeout{};
  /// Where the tensors go. A GPU must be the server's own, reached by a `unix:` address; if it is
  /// not, the call throws DeviceUnavailable, saying why.
  Device output{};
  /// Dropping a device result waits for all work on its GPU, as cudaFree does. Given the one stream
  /// that reads the result, which must outlive it, only the reuse of its memory waits.
  std::optional<Stream> stream{};
  /// Any number, such as a time stamp. The reply echoes it.
  std::uint64_t id = 0;
  /// A stop abandons the call, which throws ServiceError within some 20 ms.
  std::stop_token stop{};
  /// Points on a GPU must be ready in this stream's order. The call waits for the stream.
  Stream points_stream = nullptr;
};

/// How a result travelled.
enum class Transport : std::uint8_t { dense, compact, shared_memory, device_memory };

/// "dense", "compact", "shared_memory" or "device_memory".
std::string_view name_of(Transport transport);

/// Where the server's time went.
struct Timings {
  /// Checking the request and gathering its points.
  std::chrono::nanoseconds decode{};
  /// Waiting for a worker.
  std::chrono::nanoseconds queue{};
  /// Voxelizing, with the copies to and from a GPU.
  std::chrono::nanoseconds compute{};
};

/// A result, and how it came. It stays valid after its client and its server have gone.
struct Reply : Result {
  std::uint64_t id = 0;
  Transport transport = Transport::dense;
  Timings timings{};
};

/// A call in flight. Dropping it abandons the call. It may outlive its client.
class Pending {
 public:
  Pending(Pending&&) noexcept;
  Pending& operator=(Pending&&) noexcept;
  ~Pending();

  /// Waits for the reply, and returns it or throws this call's own error. Call it once.
  Reply get();

 private:
  friend class Client;
  struct State;
  explicit Pending(std::shared_ptr<State> state);
  std::shared_ptr<State> state_;
};

/// Voxelizes on a pillarize-server, with the same call and the same bytes as a Voxelizer.
/// Any number of threads may call it at once.
///
/// Points may change as soon as a call or submit() has returned. Over gRPC, a blocking call does
/// not copy a host cloud that has an `owner`, and may drop that on another thread. Points on the
/// server's own GPU stay on it with a `unix:` address, and otherwise go through host memory.
///
/// Nothing connects until the first call. From then on, every call in a forked child of this
/// process throws UsedAfterFork; the child may still read results and destroy anything.
///
/// Starting gRPC turns off the process's Abseil lock-order check, which gRPC's own locks can trip.
class Client {
 public:
  /// `address` is "host:port", "unix:PATH", or a gRPC target for several replicas, such as
  /// "dns:///name:port" or "ipv4:10.0.0.1:50051,10.0.0.2:50051". A bad spec throws here,
  /// or with a `model` at the first call.
  Client(std::string address, const Spec& spec, ClientOptions options = {});
  Client(Client&&) noexcept;
  Client& operator=(Client&&) noexcept;
  ~Client();

  Reply operator()(std::span<const Frame> frames, const RequestOptions& options = {});
  Reply operator()(const Frame& frame, const RequestOptions& options = {});

  /// Sends the call without waiting for its reply. Calls share one stream and are answered in
  /// order. One that fails does not disturb the others, and throws from its Pending::get().
  Pending submit(std::span<const Frame> frames, const RequestOptions& options = {});
  Pending submit(const Frame& frame, const RequestOptions& options = {});

  /// Memory to write points into. With a `unix:` address it is shared with the server, which reads
  /// it in place, until the reply has come. Make the block the `owner` of the clouds that view it.
  /// A GPU must be the server's own, as for RequestOptions::output.
  Block allocate(std::size_t bytes, Device device = {});

  /// With a `model`, the first use of this or of a call asks the server for it.
  [[nodiscard]] const ResolvedSpec& spec() const;
  [[nodiscard]] const std::string& address() const;

 private:
  class State;
  friend class Pending;
  std::shared_ptr<State> state_;
};

/// A model's encoder.
struct EncoderInfo {
  /// The channels that it takes for each point, and the features that it gives for each pillar.
  std::int64_t channels = 0;
  std::int64_t features = 0;
  /// The CRC-32 of each layer's weights and then its bias, which tells retrained weights apart.
  std::uint32_t checksum = 0;
};

/// What a server says of itself.
struct ServerInfo {
  std::string version;
  /// As describe(Device) gives it.
  std::string device;
  std::vector<std::string> presets;
  /// The spec files that the server was started with, by name.
  std::map<std::string, Spec> models;
  /// Each limit by the name of its flag, such as "max-points".
  std::map<std::string, std::int64_t> limits;
  /// Of the models that have one, by name.
  std::map<std::string, EncoderInfo> encoders;
};

ServerInfo describe_server(const std::string& address, const ClientOptions& options = {});

/// Returns if the server is ready for work, and otherwise throws a ServiceError that says why not.
void check_health(const std::string& address, const ClientOptions& options = {});

}  // namespace pillarize
