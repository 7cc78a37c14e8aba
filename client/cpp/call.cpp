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

Call::Call(Connections& connections, LazyTarget& target, std::span<const Frame> frames,
           const RequestOptions& options, Mode mode)
    : connections_(connections),
      options_(options),
      deadline_(connections.address(), connections.options(), options),
      target_(target.get(connections, deadline_)),
      expected_{&target_.spec, frames.size(), capacity(target_.spec, frames, target_.outputs),
                target_.outputs},
      points_(target_.spec, frames, options.points_stream) {
  const bool streamed = mode == Mode::streamed;

  link_ = options.output.is_cuda() ? connections.gpu_link(options.output, deadline_)
                                   : connections.local_link(deadline_);
  if (link_) {
    const std::size_t window =
        streamed ? connections.options().max_in_flight : transport::local_window;
    link_slot_ = link_->send(header(), points_, options, window, deadline_);
    if (link_slot_) return;
  }

  // gRPC can hold a request's bytes past the call's end, so it borrows only those with an owner.
  points_.gather(
      [&](const Cloud& cloud) {
        return cloud.owner && !cloud.device.is_cuda() && !streamed && !points_.shrinks(cloud);
      },
      connections.allocator());
  if (streamed) {
    stream_ = connections.stream();
    stream_slot_ = stream_->send(message(), deadline_);
  }
}

Reply Call::finish() {
  std::optional<Answer> answer;
  if (link_slot_) answer = link_->receive(*link_slot_, deadline_);
  if (stream_slot_) {
    if (const auto message = stream_->receive(*stream_slot_, deadline_)) answer = parse(*message);
  }
  // A request that the server turned away can succeed at another try.
  if (answer && answer->header.error().code() != static_cast<int>(wire::Code::unavailable)) {
    return reply_of(*answer, link_slot_ != nullptr);
  }
  points_.gather([](const Cloud& cloud) { return !cloud.device.is_cuda(); },
                 connections_.allocator());
  Channel& channel = connections_.channel();
  return reply_of(parse(channel.call("/pillarize.v1.Voxelizer/Voxelize", message(), deadline_)),
                  false);
}

v1::VoxelizeRequest Call::header() const {
  v1::VoxelizeRequest request = target_.request;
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

Call::Answer Call::parse(const grpc::ByteBuffer& message) {
  Answer answer;
  answer.tensors = wire::parse_reply(wire::Received(message).parts(), answer.header,
                                     connections_.allocator(), transport::spread);
  return answer;
}

Reply Call::reply_of(const Answer& answer, bool is_local) {
  const auto& [header, tensors] = answer;
  if (header.has_error()) wire::raise(header.error().code(), header.error().message());
  if (header.id() != options_.id) throw ServiceError("the server has answered another request");
  const Device device = is_local ? options_.output : Device::cpu();
  const v1::Timings& timings = header.timings();
  Reply reply{
      wire::decode(header, tensors, expected_, connections_.allocator(), device, transport::spread),
      header.id(),
      header.compact() ? Transport::compact : Transport::dense,
      {.decode = std::chrono::nanoseconds(timings.decode_ns()),
       .queue = std::chrono::nanoseconds(timings.queue_ns()),
       .compute = std::chrono::nanoseconds(timings.compute_ns())}};
  if (is_local)
    reply.transport = device.is_cuda() ? Transport::device_memory : Transport::shared_memory;
  if (options_.output.is_cuda() && !is_local) move_to_gpu(reply, options_.output);
  return reply;
}

}  // namespace pillarize::sdk
