#include "pillarize/client.hpp"

#include <array>
#include <exception>
#include <utility>

#include "client/cpp/call.hpp"
#include "client/cpp/connections.hpp"
#include "client/cpp/fork.hpp"

namespace pillarize {

class Client::State {
 public:
  State(std::string address, const Spec& given, ClientOptions options)
      : target(given, options), connections(std::move(address), std::move(options)) {}

  sdk::LazyTarget target;
  sdk::Connections connections;
};

struct Pending::State {
  std::shared_ptr<Client::State> client;
  std::optional<sdk::Call> call;
  /// Why the call could not be sent.
  std::exception_ptr failure;
};

std::string_view name_of(Transport transport) {
  constexpr std::array names{"dense", "compact", "shared_memory", "device_memory"};
  return names.at(static_cast<std::size_t>(transport));
}

Pending::Pending(std::shared_ptr<State> state) : state_(std::move(state)) {}
Pending::Pending(Pending&&) noexcept = default;
Pending& Pending::operator=(Pending&&) noexcept = default;
Pending::~Pending() = default;

Reply Pending::get() {
  sdk::grpc_guard().enter();
  const auto state = std::move(state_);
  if (!state) throw InvalidArgument("this call's reply has been taken already");
  if (state->failure) std::rethrow_exception(state->failure);
  return state->call->finish();
}

Client::Client(std::string address, const Spec& spec, ClientOptions options)
    : state_(sdk::make_fork_safe<State>(std::move(address), spec, std::move(options))) {}
Client::Client(Client&&) noexcept = default;
Client& Client::operator=(Client&&) noexcept = default;
Client::~Client() = default;

Reply Client::operator()(std::span<const Frame> frames, const RequestOptions& options) {
  sdk::grpc_guard().enter();
  return sdk::Call(state_->connections, state_->target, frames, options, sdk::Call::Mode::blocking)
      .finish();
}

Reply Client::operator()(const Frame& frame, const RequestOptions& options) {
  return (*this)({&frame, 1}, options);
}

Pending Client::submit(std::span<const Frame> frames, const RequestOptions& options) {
  sdk::grpc_guard().enter();
  auto pending = sdk::make_fork_safe<Pending::State>();
  pending->client = state_;
  try {
    pending->call.emplace(state_->connections, state_->target, frames, options,
                          sdk::Call::Mode::streamed);
  } catch (const Error&) {
    pending->failure = std::current_exception();
  }
  return Pending(std::move(pending));
}

Pending Client::submit(const Frame& frame, const RequestOptions& options) {
  return submit({&frame, 1}, options);
}

Block Client::allocate(std::size_t bytes, Device device) {
  sdk::grpc_guard().enter();
  sdk::Connections& connections = state_->connections;
  const sdk::Deadline deadline(address(), connections.options());
  const auto link =
      device.is_cuda() ? connections.gpu_link(device, deadline) : connections.local_link(deadline);
  if (Block shared = link ? link->allocate(bytes, device, deadline) : nullptr) return shared;
  return device.is_cuda() ? sdk::fork_safe(Pool(Pool::Kind::device, device)(bytes))
                          : connections.allocator()(bytes);
}

const ResolvedSpec& Client::spec() const {
  sdk::Connections& connections = state_->connections;
  if (!connections.options().model.empty()) sdk::grpc_guard().enter();
  return state_->target.get(connections, {address(), connections.options()}).spec;
}

const std::string& Client::address() const { return state_->connections.address(); }

ServerInfo describe_server(const std::string& address, const ClientOptions& options) {
  sdk::grpc_guard().enter();
  sdk::Connections connections(address, options);
  return sdk::describe(connections, {address, options});
}

void check_health(const std::string& address, const ClientOptions& options) {
  sdk::grpc_guard().enter();
  sdk::Connections(address, options).channel().check_health({address, options});
}

}  // namespace pillarize
