#include "messages.hpp"

#include <new>

#include "proto/reply.hpp"
#include "proto/request.hpp"
#include "proto/status.hpp"

namespace pillarize::test {

std::string joined(const wire::Pieces& pieces) {
  std::string text;
  for (const wire::Piece& piece : pieces) {
    text.append(reinterpret_cast<const char*>(piece.bytes.data()), piece.bytes.size());
  }
  return text;
}

std::string request_for(const Job& job, bool compact) {
  v1::VoxelizeRequest header;
  wire::encode(job.spec, *header.mutable_spec());
  header.set_compact(compact);
  const wire::Pieces points = wire::encode(job.frames, header);
  return joined(wire::serialize_request(header, points));
}

std::string reply_for(const Result& result, bool compact) {
  v1::VoxelizeReply header;
  header.set_compact(compact);
  const wire::TensorPieces tensors = wire::encode(result, header);
  return joined(wire::serialize_reply(header, tensors));
}

Result read_reply(wire::Parts message, const Job& job) {
  const ResolvedSpec spec = resolve(job.spec);
  v1::VoxelizeReply header;
  const auto tensors = wire::parse_reply(message, header, heap_block);
  if (header.has_error()) wire::raise(header.error().code(), header.error().message());
  return wire::decode(header, tensors, {&spec, job.frames.size(), capacity(spec, job.frames)},
                      heap_block);
}

}  // namespace pillarize::test
