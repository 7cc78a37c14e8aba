#include "server/messages.hpp"

#include "pillarize/io/cloud_file.hpp"
#include "pillarize/text.hpp"
#include "server/checks.hpp"

namespace pillarize::server {
namespace {

Spec spec_of(const v1::VoxelizeRequest& request, const Config& config) {
  Spec spec = wire::decode(request.spec());
  if (request.model().empty()) return spec;
  const Spec& model = wire::find_model(config.models, request.model());
  if (!request.has_model_spec()) return merge(model, spec);
  const Spec seen = wire::decode(request.model_spec());
  if (seen == model || resolve(seen) == resolve(model)) return spec;
  throw InvalidArgument("the model " + quote(request.model()) +
                        " has another spec than when this client first asked; make a new client");
}

/// The clouds that have neither a layout nor columns, and so are only assumed to be float32 rows.
wire::Pieces undescribed(const v1::VoxelizeRequest& request, const wire::Pieces& points) {
  if (request.frames().empty()) return points;
  wire::Pieces found;
  auto next = points.begin();
  for (const v1::Frame& frame : request.frames()) {
    for (const v1::Cloud& cloud : frame.clouds()) {
      if (!cloud.has_layout() && cloud.columns().empty()) found.push_back(*next);
      ++next;
    }
  }
  return found;
}

void check_undescribed(const wire::Pieces& clouds, const std::vector<std::string>& columns) {
  try {
    for (const wire::Piece& cloud : clouds) io::check_rows(cloud.bytes, columns);
  } catch (const InvalidArgument& error) {
    throw InvalidArgument(std::string("points: ") + error.what() +
                          ". Bytes whose Cloud has `columns` or a `layout` are read as described");
  }
}

}  // namespace

DecodedRequest decode_request(const v1::VoxelizeRequest& request, const wire::Pieces& points,
                              const Config& config, Device points_device) {
  DecodedRequest decoded{
      .spec = resolve(spec_of(request, config)),
      .options = {.compact = request.compact()},
      .encoding = encoding_of(config, request.model(), request.canvas(), request.channels_last())};
  decoded.frames = wire::decode(request, points, decoded.spec);
  for (Frame& frame : decoded.frames) {
    for (Cloud& cloud : frame.clouds) cloud.device = points_device;
  }
  if (wire::Pieces clouds = undescribed(request, points); !clouds.empty()) {
    if (points_device.is_cuda()) throw InvalidArgument("a cloud on the GPU needs a layout");
    decoded.check =
        std::bind_front(check_undescribed, std::move(clouds), input_columns(decoded.spec));
  }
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
