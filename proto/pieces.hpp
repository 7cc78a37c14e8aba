#pragma once

#include <cstddef>
#include <functional>
#include <initializer_list>
#include <memory>
#include <span>
#include <vector>

#include "pillarize/compact.hpp"
#include "pillarize/memory.hpp"

namespace google::protobuf {
class MessageLite;
}

/// Protobuf messages whose large `bytes` fields, or blobs, never pass through a std::string.
namespace pillarize::wire {

using Bytes = std::span<const std::byte>;

/// A received message, in however many parts it came.
using Parts = std::span<const Bytes>;

/// Bytes, and what keeps them alive.
struct Piece {
  Bytes bytes{};
  std::shared_ptr<const void> owner{};
};

/// A message to send: these, one after another.
using Pieces = std::vector<Piece>;

struct Blob {
  int field = 0;
  Piece piece{};
};

/// Where the next blob starts, after one of this size in the same block.
constexpr std::size_t aligned(std::size_t bytes) { return round_up(bytes, 64); }

/// The most that a message may hold outside its blobs. Parsed, it is up to 100 times larger.
inline constexpr std::size_t max_header_bytes = std::size_t{2} << 20U;

/// Parses all but the top-level `blob_fields` into `header`. Only then does it ask `allocator`, at
/// most once, for a block, and copy the blobs there, each aligned(). They are returned in the
/// order they came. Throws InvalidArgument, or ResourceExhausted past max_header_bytes.
///
/// `spread` may share out the copy. Given `later`, the copy is deferred until that function is
/// called, and `message` and the blobs must last until then.
std::vector<Blob> parse(Parts message, google::protobuf::MessageLite& header,
                        std::initializer_list<int> blob_fields, const Allocator& allocator,
                        const Spreader& spread = {}, std::function<void()>* later = nullptr);

/// `header` followed by the blobs, which are borrowed.
Pieces serialize(const google::protobuf::MessageLite& header, std::span<const Blob> blobs = {});

}  // namespace pillarize::wire
