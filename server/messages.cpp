#include "server/messages.hpp"

#include <algorithm>
#include <utility>

namespace pillarize::server {

Job job_of(const v1::VoxelizeRequest& request, const wire::Pieces& points, const Config& config) {
  wire::Batch batch = wire::decode(request, points, config.models);
  Job job{.spec = std::move(batch.spec),
          .frames = std::move(batch.frames),
          .options = {.compact = request.compact()}};
  if (request.timeout_ns() != 0) {
    constexpr std::uint64_t decades = std::uint64_t{1} << 60U;
    job.deadline = Clock::now() + std::chrono::nanoseconds(std::min(request.timeout_ns(), decades));
  }
  return job;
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
