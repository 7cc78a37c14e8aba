#include "proto/pieces.hpp"

#include <google/protobuf/io/coded_stream.h>
#include <google/protobuf/message_lite.h>

#include <algorithm>
#include <array>
#include <cstdint>
#include <cstring>
#include <string>
#include <utility>

#include "pillarize/error.hpp"

namespace pillarize::wire {
namespace {

enum WireType : std::uint8_t { varint = 0, fixed64 = 1, delimited = 2, fixed32 = 5 };

/// Each blob counts this much against max_header_bytes, so that their number is bounded too.
constexpr std::size_t blob_cost = 64;

[[noreturn]] void malformed() {
  throw InvalidArgument(
      "the message is cut short, has text that is not UTF-8, or is not valid Protobuf of the "
      "expected type");
}

/// A read position in a message that came in parts.
class Cursor {
 public:
  explicit Cursor(Parts parts) : rest_(parts) {
    for (const Bytes part : parts) left_ += part.size();
  }

  [[nodiscard]] std::size_t left() const { return left_; }

  /// Passes over `count` bytes, and copies them if there is a `to`.
  void read(std::uint64_t count, void* to = nullptr) {
    if (count > left_) malformed();
    left_ -= count;
    for (std::size_t done = 0; done < count;) {
      while (part_.empty()) {
        part_ = rest_.front();
        rest_ = rest_.subspan(1);
      }
      const std::size_t step = std::min<std::size_t>(count - done, part_.size());
      if (to != nullptr) std::memcpy(static_cast<std::byte*>(to) + done, part_.data(), step);
      part_ = part_.subspan(step);
      done += step;
    }
  }

  std::uint64_t read_varint() {
    std::uint64_t value = 0;
    for (unsigned shift = 0; shift < 64; shift += 7) {
      std::uint8_t byte = 0;
      read(1, &byte);
      value |= std::uint64_t{byte & 0x7FU} << shift;
      if (byte < 0x80) return value;
    }
    malformed();
  }

 private:
  Bytes part_;
  Parts rest_;
  std::size_t left_ = 0;
};

/// Reads what stands between a tag and its value, and returns the bytes that remain of the field.
std::uint64_t value_bytes(Cursor& cursor, std::uint64_t tag) {
  switch (tag & 7U) {
    case varint:
      cursor.read_varint();
      return 0;
    case fixed64:
      return 8;
    case delimited:
      return cursor.read_varint();
    case fixed32:
      return 4;
    default:
      malformed();
  }
}

Piece piece_of(std::string text) {
  auto owner = std::make_shared<const std::string>(std::move(text));
  return {std::as_bytes(std::span(*owner)), owner};
}

std::string tag_and_length(const Blob& blob) {
  using google::protobuf::io::CodedOutputStream;
  std::array<std::uint8_t, 16> text{};
  auto* end = CodedOutputStream::WriteTagToArray(blob.field << 3U | delimited, text.data());
  end = CodedOutputStream::WriteVarint64ToArray(blob.piece.bytes.size(), end);
  return {text.data(), end};
}

}  // namespace

std::vector<Blob> parse(Parts message, google::protobuf::MessageLite& header,
                        std::initializer_list<int> blob_fields, const Allocator& allocator,
                        const Spreader& spread, std::function<void()>* later) {
  struct Found {
    int field;
    Cursor start;
    std::size_t size;
  };
  std::vector<Found> found;
  std::string rest;
  std::size_t blob_bytes = 0;

  for (Cursor cursor(message); cursor.left() > 0;) {
    Cursor field_start = cursor;
    const std::uint64_t tag = cursor.read_varint();
    if (tag > UINT32_MAX) malformed();
    const auto field = static_cast<int>(tag >> 3U);
    const std::uint64_t size = value_bytes(cursor, tag);
    const Cursor value_start = cursor;
    cursor.read(size);

    const bool is_blob = (tag & 7U) == delimited && std::ranges::count(blob_fields, field) > 0;
    const std::size_t cost = is_blob ? blob_cost : field_start.left() - cursor.left();
    if (rest.size() + found.size() * blob_cost + cost > max_header_bytes) {
      throw ResourceExhausted("the message is past the limit of " +
                              std::to_string(max_header_bytes) +
                              " bytes for everything but points and tensors");
    }
    if (is_blob) {
      found.push_back({field, value_start, size});
      blob_bytes += aligned(size);
    } else {
      rest.resize(rest.size() + cost);
      field_start.read(cost, &rest[rest.size() - cost]);
    }
  }
  if (!header.ParseFromString(rest)) malformed();

  const Block block = blob_bytes > 0 ? allocator(blob_bytes) : nullptr;
  std::vector<Blob> blobs;
  blobs.reserve(found.size());
  std::byte* next = block.get();
  for (const auto& [field, start, size] : found) {
    blobs.push_back({field, {{next, size}, block}});
    next += aligned(size);
  }
  auto load = [sources = std::move(found), to = block.get(), spread]() mutable {
    for (const Found& source : sources) {
      const auto copy = [&](std::size_t offset, std::size_t part) {
        Cursor cursor = source.start;
        cursor.read(offset);
        cursor.read(part, to + offset);
      };
      spread ? spread(source.size, copy) : copy(0, source.size);
      to += aligned(source.size);
    }
  };
  if (later == nullptr) {
    load();
  } else {
    *later = std::move(load);
  }
  return blobs;
}

Pieces serialize(const google::protobuf::MessageLite& header, std::span<const Blob> blobs) {
  Pieces pieces;
  std::string text = header.SerializeAsString();
  for (const Blob& blob : blobs) {
    text += tag_and_length(blob);
    if (blob.piece.bytes.empty()) continue;
    pieces.push_back(piece_of(std::exchange(text, {})));
    pieces.push_back(blob.piece);
  }
  if (!text.empty() || pieces.empty()) pieces.push_back(piece_of(std::move(text)));
  return pieces;
}

}  // namespace pillarize::wire
