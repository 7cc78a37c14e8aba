#include "client/cpp/call.hpp"

#include <algorithm>
#include <climits>
#include <utility>

#include "client/cpp/fork.hpp"
#include "proto/grpc_buffer.hpp"
#include "proto/request.hpp"
#include "transport/gpu.hpp"
#include "transport/spread.hpp"

namespace pillarize::sdk {
namespace {

/// Whether the server turned the request away, so that another try can succeed.
bool refused(const v1::VoxelizeReply& header) {
  return header.error().code() == static_cast<int>(wire::Code::unavailable);
}

void move_to_gpu(Result& result, Device device) {
  for (const auto& entry : result_tensors) {
    Tensor& tensor = result.*entry.second;
    if (!tensor.present()) continue;
    const Block copy = fork_safe(transport::gpu::upload(tensor.bytes(), device));
    tensor.data = copy.get();
    tensor.device = device;
    tensor.owner = copy;
  }
}

}  // namespace

Call::Call(Connections& connections, const ResolvedSpec& spec, const v1::Spec& stated,
           std::span<const Frame> frames, const RequestOptions& options, Mode mode)
    : connections_(connections),
      options_(options),
      deadline_(connections.address(), connections.options(), options),
      expected_{&spec, frames.size(), capacity(spec, frames)},
      stated_(stated),
      points_(spec, frames) {
  const bool streamed = mode == Mode::streamed;

  link_ = options.output.is_cuda() ? connections.gpu_link(options.output, deadline_)
                                   : connections.local_link(deadline_);
  if (link_) {
    const auto window =
        streamed ? std::optional(connections.options().max_in_flight) : std::nullopt;
    link_slot_ = link_->send(header(), points_, options, window, deadline_);
    if (link_slot_) return;
  }

  // gRPC can hold a request's bytes past the call's end, so it borrows only those with an owner.
  points_.gather(
      [&](const Cloud& cloud) { return cloud.owner && !streamed && !points_.shrinks(cloud); },
      connections.allocator());
  if (streamed) {
    stream_ = connections.stream();
    stream_slot_ = stream_->send(message(), deadline_);
  }
}

Reply Call::finish() {
  if (auto reply = link_slot_ ? from_shared_memory() : from_stream()) return std::move(*reply);
  const wire::Received received(
      connections_.channel().call("/pillarize.v1.Voxelizer/Voxelize", message(), deadline_));
  v1::VoxelizeReply header;
  const auto tensors =
      wire::parse_reply(received.parts(), header, connections_.allocator(), transport::spread);
  return from_grpc(header, tensors);
}

v1::VoxelizeRequest Call::header() const {
  v1::VoxelizeRequest request;
  *request.mutable_spec() = stated_;
  request.set_id(options_.id);
  request.set_timeout_ns(std::max<std::int64_t>(deadline_.left().count(), 1));
  return request;
}

grpc::ByteBuffer Call::message() const {
  v1::VoxelizeRequest request = header();
  request.set_compact(connections_.options().compact);
  const wire::Pieces points = wire::encode(points_.frames(), request);
  grpc::ByteBuffer buffer = wire::to_buffer(wire::serialize_request(request, points));
  if (buffer.Length() > INT_MAX) {
    throw ResourceExhausted("the request has " + std::to_string(buffer.Length()) +
                            " bytes, and gRPC carries under 2 GiB");
  }
  return buffer;
}

std::optional<Reply> Call::from_shared_memory() {
  const auto answer = link_->receive(*link_slot_, deadline_);
  if (!answer || refused(answer->header)) return std::nullopt;
  return reply_of(answer->header, answer->tensors,
                  options_.output.is_cuda() ? Transport::device_memory : Transport::shared_memory);
}

std::optional<Reply> Call::from_stream() {
  const auto buffer = stream_slot_ ? stream_->receive(*stream_slot_, deadline_) : std::nullopt;
  if (!buffer) return std::nullopt;
  v1::VoxelizeReply header;
  const auto tensors = wire::parse_reply(wire::Received(*buffer).parts(), header,
                                         connections_.allocator(), transport::spread);
  if (refused(header)) return std::nullopt;
  return from_grpc(header, tensors);
}

Reply Call::from_grpc(const v1::VoxelizeReply& header, const wire::TensorPieces& tensors) {
  Reply reply = reply_of(header, tensors, header.compact() ? Transport::compact : Transport::dense);
  if (options_.output.is_cuda()) move_to_gpu(reply, options_.output);
  return reply;
}

Reply Call::reply_of(const v1::VoxelizeReply& header, const wire::TensorPieces& tensors,
                     Transport transport) {
  if (header.has_error()) wire::raise(header.error().code(), header.error().message());
  if (header.id() != options_.id) throw ServiceError("the server has answered another request");
  const Device device = transport == Transport::device_memory ? options_.output : Device::cpu();
  const v1::Timings& timings = header.timings();
  return {
      wire::decode(header, tensors, expected_, connections_.allocator(), device, transport::spread),
      header.id(),
      transport,
      {.decode = std::chrono::nanoseconds(timings.decode_ns()),
       .queue = std::chrono::nanoseconds(timings.queue_ns()),
       .compute = std::chrono::nanoseconds(timings.compute_ns())}};
}

}  // namespace pillarize::sdk
