// A module of its own, so that a program that makes no client never loads gRPC.

#include "pillarize/client.hpp"

#include <nanobind/stl/array.h>
#include <nanobind/stl/chrono.h>
#include <nanobind/stl/filesystem.h>
#include <nanobind/stl/map.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/tuple.h>
#include <nanobind/stl/vector.h>

#include <list>

#include "arrays.hpp"

namespace pillarize::python {
namespace {

using Path = std::filesystem::path;
using TlsFiles = std::tuple<Path, Path, Path, std::string>;
using Seconds = std::chrono::duration<double>;

std::chrono::milliseconds to_timeout(double seconds) {
  constexpr double year = 365 * 24 * 3600;
  if (!(seconds > 0)) throw InvalidArgument("timeout must be above 0 seconds");
  return std::chrono::ceil<std::chrono::milliseconds>(Seconds(std::min(seconds, year)));
}

/// Lets Ctrl-C, or any handler that raises, end a call. Only the main thread runs handlers.
std::function<void()> signal_check() {
  const nb::object main = nb::module_::import_("threading").attr("main_thread")();
  return [main_thread = nb::cast<unsigned long>(main.attr("ident"))] {
    sleep_if_abandoned();
    if (PyThread_get_thread_ident() != main_thread) return;
    with_gil([] {
      if (PyErr_CheckSignals() != 0) throw nb::python_error();
    });
  };
}

ClientOptions client_options(double timeout, const std::optional<TlsFiles>& tls,
                             bool wait_for_ready, bool shared_memory, std::size_t max_in_flight,
                             const std::optional<std::string>& model, bool canvas,
                             bool channels_last) {
  ClientOptions options{.timeout = to_timeout(timeout),
                        .wait_for_ready = wait_for_ready,
                        .shared_memory = shared_memory,
                        .max_in_flight = max_in_flight,
                        .while_waiting = signal_check(),
                        .model = model.value_or(""),
                        .canvas = canvas,
                        .channels_last = channels_last};
  if (tls) options.tls = std::make_from_tuple<Tls>(*tls);
  return options;
}

RequestOptions request_options(std::optional<double> timeout, std::optional<int> gpu,
                               std::uintptr_t points_stream, const std::stop_source* stop) {
  RequestOptions options{.points_stream = reinterpret_cast<Stream>(points_stream)};
  if (stop != nullptr) options.stop = stop->get_token();
  if (timeout) options.timeout = to_timeout(*timeout);
  if (gpu) options.output = Device::cuda(*gpu);
  return options;
}

/// Frames whose points the SDK may borrow from `owner`.
std::vector<Frame> owned_by(const std::shared_ptr<const void>& owner, CloudLists batch) {
  for (auto& clouds : batch) {
    for (Cloud& cloud : clouds) cloud.owner = owner;
  }
  return to_frames(std::move(batch));
}

/// Keeps a batch alive for one call. gRPC can hold the points past the call's end, and its threads
/// must never wait for the GIL, so the last reference is always dropped here, after some later
/// call.
class BorrowedPoints {
 public:
  explicit BorrowedPoints(CloudLists batch)
      : batch_(std::make_shared<CloudLists>(std::move(batch))),
        frames_(owned_by(batch_, *batch_)) {}
  BorrowedPoints(const BorrowedPoints&) = delete;
  BorrowedPoints& operator=(const BorrowedPoints&) = delete;
  ~BorrowedPoints() {
    static std::list<std::shared_ptr<CloudLists>> in_use;
    frames_.clear();
    // Dropping an array can let in another thread, so that is done on a list of our own.
    std::list<std::shared_ptr<CloudLists>> held{std::move(batch_)};
    held.splice(held.end(), in_use);
    held.remove_if([](const auto& batch) { return batch.use_count() == 1; });
    in_use.splice(in_use.end(), held);
  }

  [[nodiscard]] const std::vector<Frame>& frames() const { return frames_; }

 private:
  std::shared_ptr<CloudLists> batch_;
  std::vector<Frame> frames_;
};

nb::tuple from_reply(const Reply& reply, const Recipient& recipient) {
  const auto seconds = [](Seconds time) { return time.count(); };
  const Timings& spent = reply.timings;
  return nb::make_tuple(
      to_python(reply, recipient), name_of(reply.transport),
      nb::make_tuple(seconds(spent.decode), seconds(spent.queue), seconds(spent.compute)));
}

nb::tuple call(Client& client, CloudLists batch, const RequestOptions& options, Handover handover) {
  const BorrowedPoints points(std::move(batch));
  return from_reply(without_gil([&] { return client(points.frames(), options); }), {handover});
}

Pending submit(Client& client, CloudLists batch, const RequestOptions& options) {
  const std::vector<Frame> frames = to_frames(std::move(batch));
  return without_gil([&] { return client.submit(frames, options); });
}

nb::tuple describe_remote(const std::string& address, const ClientOptions& options) {
  const ServerInfo info = without_gil([&] { return describe_server(address, options); });
  std::map<std::string, std::array<std::int64_t, 3>> encoders;
  for (const auto& [name, one] : info.encoders)
    encoders[name] = {one.channels, one.features, one.checksum};
  return nb::make_tuple(info.version, info.device, info.presets, info.models, info.limits,
                        encoders);
}

}  // namespace
}  // namespace pillarize::python

NB_MODULE(_grpc, module) {
  using namespace pillarize;
  using namespace pillarize::python;
  using namespace nb::literals;

  prepare_for_exit();
  translate<Unavailable>("Unavailable");
  translate<DeadlineExceeded>("DeadlineExceeded");

  nb::class_<ClientOptions>(module, "ClientOptions")
      .def(nb::new_(&client_options), "timeout"_a, "tls"_a.none(), "wait_for_ready"_a,
           "shared_memory"_a, "max_in_flight"_a, "model"_a.none(), "canvas"_a, "channels_last"_a);
  nb::class_<std::stop_source>(module, "Stop")
      .def(nb::init())
      .def("request", [](std::stop_source& stop) { stop.request_stop(); });
  nb::class_<RequestOptions>(module, "RequestOptions")
      .def(nb::new_(&request_options), "timeout"_a.none(), "gpu"_a.none(), "points_stream"_a,
           "stop"_a.none());
  nb::class_<Pending>(module, "Pending").def("get", [](Pending& pending, Handover handover) {
    return from_reply(without_gil([&] { return pending.get(); }), {handover});
  });
  nb::class_<Client>(module, "Client")
      .def(nb::init<std::string, const Spec&, ClientOptions>())
      .def(
          "spec",
          [](const Client& client) { return without_gil([&] { return client.spec().to_spec(); }); })
      .def("call", call)
      .def("submit", submit);
  module.def("describe_server", describe_remote);
  module.def("check_health", check_health, nb::call_guard<ReleaseGil>());
}
