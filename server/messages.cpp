#include "server/messages.hpp"

#include <ranges>

#include "pillarize/text.hpp"

namespace pillarize::server {

DecodedRequest decode_request(const v1::VoxelizeRequest& request, const wire::Pieces& points,
                              const Config& config) {
  Spec spec = wire::decode(request.spec());
  if (!request.model().empty()) {
    const auto model = config.models.find(request.model());
    if (model == config.models.end()) {
      throw InvalidArgument(
          "there is no model '" + request.model() + "'; this server has " +
          (config.models.empty() ? "none" : join(config.models | std::views::keys)));
    }
    spec = merge(model->second, spec);
  }
  DecodedRequest decoded{.spec = resolve(spec), .options = {.compact = request.compact()}};
  decoded.frames = wire::decode(request, points, decoded.spec);
  const std::chrono::duration<std::uint64_t, std::nano> timeout(request.timeout_ns());
  if (timeout.count() != 0) decoded.deadline = deadline_after(timeout);
  return decoded;
}

wire::TensorPieces describe_outcome(const Outcome& outcome, v1::VoxelizeReply& reply) {
  if (!outcome.status.ok()) {
    reply.mutable_error()->set_code(static_cast<int>(outcome.status.code));
    reply.mutable_error()->set_message(outcome.status.message);
    return {};
  }
  v1::Timings& timings = *reply.mutable_timings();
  timings.set_decode_ns(outcome.decode.count());
  timings.set_queue_ns(outcome.queue.count());
  timings.set_compute_ns(outcome.compute.count());
  return wire::encode(outcome.result, reply);
}

}  // namespace pillarize::server
