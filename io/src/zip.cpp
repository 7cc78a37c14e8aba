#include "zip.hpp"

#include <isa-l/igzip_lib.h>

#include <algorithm>
#include <cstdint>
#include <cstring>
#include <deque>
#include <memory>
#include <string_view>

#include "pillarize/text.hpp"

namespace pillarize::io {
namespace {

using namespace std::string_view_literals;

constexpr auto local_signature = "PK\3\4"sv;
constexpr auto central_signature = "PK\1\2"sv;
constexpr auto end_signature = "PK\5\6"sv;
constexpr auto end64_signature = "PK\6\6"sv;
constexpr auto locator_signature = "PK\6\7"sv;
constexpr std::size_t local_bytes = 30;
constexpr std::size_t central_bytes = 46;
constexpr std::size_t locator_bytes = 20;
/// In a 32-bit field, this says that the value is in a ZIP64 record.
constexpr std::uint64_t wide = 0xffffffff;
constexpr int zip64_tag = 1;
constexpr int padding_tag = 0xd935;
constexpr int stored = 0;
constexpr int deflated = 8;
constexpr std::uint64_t best_deflate_ratio = 1032;

/// The little-endian bytes of a number.
std::string bytes_of(std::uint64_t value, std::size_t count) {
  return {reinterpret_cast<const char*>(&value), count};
}
std::string u16(std::uint64_t value) { return bytes_of(value, 2); }
std::string u32(std::uint64_t value) { return bytes_of(std::min(value, wide), 4); }
std::string u64(std::uint64_t value) { return bytes_of(value, 8); }

std::string extra_field(int tag, const std::string& content) {
  return content.empty() ? "" : u16(tag) + u16(content.size()) + content;
}

std::string end_records(std::uint64_t count, std::uint64_t size, std::uint64_t offset) {
  std::string records;
  if (offset >= wide) {
    records = std::string(end64_signature) + u64(44) + u16(45) + u16(45) + u64(0) + u64(count) +
              u64(count) + u64(size) + u64(offset) + std::string(locator_signature) + u32(0) +
              u64(offset + size) + u32(1);
  }
  return records + std::string(end_signature) + u32(0) + u16(count) + u16(count) + u32(size) +
         u32(offset) + u16(0);
}

/// A part of the archive, which refuses to be read past its end.
class Record {
 public:
  explicit Record(std::string_view bytes) : bytes_(bytes) {}

  [[nodiscard]] std::string_view text(std::uint64_t offset, std::uint64_t size) const {
    if (offset > bytes_.size() || size > bytes_.size() - offset) {
      throw InvalidArgument("the archive is cut short or damaged");
    }
    return bytes_.substr(offset, size);
  }
  [[nodiscard]] std::uint64_t number(std::uint64_t offset, std::size_t size) const {
    std::uint64_t value = 0;
    std::memcpy(&value, text(offset, size).data(), size);
    return value;
  }
  [[nodiscard]] Record record(std::uint64_t offset, std::string_view signature) const {
    if (text(offset, signature.size()) != signature)
      throw InvalidArgument("the archive is damaged");
    return Record(bytes_.substr(offset));
  }

 private:
  std::string_view bytes_;
};

struct Entry {
  std::string name;
  std::uint64_t method;
  std::uint64_t crc;
  std::uint64_t size;
  std::uint64_t packed_size;
  std::uint64_t offset;
};

void widen(Entry& entry, std::string_view extra) {
  const Record fields(extra);
  for (std::uint64_t at = 0; at + 4 <= extra.size(); at += 4 + fields.number(at + 2, 2)) {
    if (fields.number(at, 2) != zip64_tag) continue;
    std::uint64_t next = at + 4;
    for (std::uint64_t* value : {&entry.size, &entry.packed_size, &entry.offset}) {
      if (*value != wide) continue;
      *value = fields.number(next, 8);
      next += 8;
    }
  }
}

std::vector<Entry> read_directory(std::string_view text) {
  const std::size_t end = text.rfind(end_signature);
  if (end == std::string_view::npos) {
    throw InvalidArgument(text.starts_with(local_signature) ? "the archive is cut short"
                                                            : "it is not an .npz archive");
  }
  const Record archive(text);
  std::uint64_t count = archive.number(end + 10, 2);
  std::uint64_t at = archive.number(end + 16, 4);
  if (end >= locator_bytes && archive.text(end - locator_bytes, 4) == locator_signature) {
    const Record end64 = archive.record(archive.number(end - 12, 8), end64_signature);
    count = end64.number(32, 8);
    at = end64.number(48, 8);
  }
  std::vector<Entry> entries;
  while (entries.size() < count) {
    const Record header = archive.record(at, central_signature);
    const std::uint64_t name_bytes = header.number(28, 2);
    const std::uint64_t extra_bytes = header.number(30, 2);
    entries.push_back({.name = std::string(header.text(central_bytes, name_bytes)),
                       .method = header.number(10, 2),
                       .crc = header.number(16, 4),
                       .size = header.number(24, 4),
                       .packed_size = header.number(20, 4),
                       .offset = header.number(42, 4)});
    widen(entries.back(), header.text(central_bytes + name_bytes, extra_bytes));
    at += central_bytes + name_bytes + extra_bytes + header.number(32, 2);
  }
  return entries;
}

Bytes inflate(const Entry& entry, std::span<std::byte> packed) {
  if (entry.size >= wide || packed.size() >= wide) {
    throw InvalidArgument("member " + quote(entry.name) + " is compressed, and over 4 GiB");
  }
  if (entry.size <= packed.size() * best_deflate_ratio) {
    Bytes bytes = allocate(entry.size);
    const auto state = std::make_unique<inflate_state>();
    isal_inflate_init(state.get());
    state->next_in = reinterpret_cast<std::uint8_t*>(packed.data());
    state->avail_in = packed.size();
    state->next_out = reinterpret_cast<std::uint8_t*>(bytes.data.data());
    state->avail_out = entry.size;
    if (isal_inflate_stateless(state.get()) == ISAL_DECOMP_OK && state->avail_out == 0)
      return bytes;
  }
  throw InvalidArgument("member " + quote(entry.name) + " cannot be unpacked");
}

Bytes extract(const Bytes& file, const Entry& entry) {
  if (entry.method != stored && entry.method != deflated) {
    throw InvalidArgument("member " + quote(entry.name) + " is not compressed as NumPy does it");
  }
  const Record local = Record(file.text()).record(entry.offset, local_signature);
  const std::uint64_t start = local_bytes + local.number(26, 2) + local.number(28, 2);
  const std::size_t size = local.text(start, entry.packed_size).size();
  const auto packed = file.data.subspan(entry.offset + start, size);
  Bytes bytes = entry.method == deflated ? inflate(entry, packed) : Bytes{packed, file.owner};
  if (checksum(bytes.data) != entry.crc) {
    throw InvalidArgument("member " + quote(entry.name) + " fails its checksum");
  }
  return bytes;
}

}  // namespace

void write_zip(const std::filesystem::path& path, const std::vector<ZipMember>& members) {
  constexpr std::size_t alignment = 64;
  constexpr int first_day = 0x21;
  std::deque<std::string> headers;
  std::vector<std::span<const std::byte>> parts;
  std::string directory;
  std::uint64_t offset = 0;
  for (const auto& [name, head, body] : members) {
    const std::uint64_t size = head.size() + body.size();
    const std::string wide_sizes = size >= wide ? u64(size) + u64(size) : "";
    const std::string central_extra =
        extra_field(zip64_tag, wide_sizes + (offset >= wide ? u64(offset) : ""));
    const std::string version = u16(central_extra.empty() ? 20 : 45);
    const std::string common = version + u16(0) + u16(stored) + u16(0) + u16(first_day) +
                               u32(checksum(body, checksum(std::as_bytes(std::span(head))))) +
                               u32(size) + u32(size) + u16(name.size());
    directory += std::string(central_signature) + version + common + u16(central_extra.size()) +
                 u16(0) + u64(0) + u32(offset) + name + central_extra;

    std::string extra = extra_field(zip64_tag, wide_sizes);
    const std::size_t unpadded = offset + local_bytes + name.size() + extra.size() + 6;
    extra += extra_field(padding_tag, u16(alignment) + std::string(-unpadded % alignment, '\0'));
    headers.push_back(std::string(local_signature) + common + u16(extra.size()) + name + extra +
                      head);
    parts.push_back(std::as_bytes(std::span(headers.back())));
    parts.push_back(body);
    offset += headers.back().size() + body.size();
  }
  directory += end_records(members.size(), directory.size(), offset);
  parts.push_back(std::as_bytes(std::span(directory)));
  write_file(path, parts);
}

std::map<std::string, Bytes> parse_zip(const Bytes& file) {
  std::map<std::string, Bytes> members;
  // Members that overlap could unpack to any size, so together they must fit the file.
  std::uint64_t packed_left = file.data.size();
  std::uint64_t unpacked_left = max_file_bytes;
  for (const Entry& entry : read_directory(file.text())) {
    if (entry.packed_size > packed_left) throw InvalidArgument("the archive is damaged");
    if (entry.size > unpacked_left) {
      throw InvalidArgument("it unpacks to over " + std::to_string(max_file_bytes) + " bytes");
    }
    packed_left -= entry.packed_size;
    unpacked_left -= entry.size;
    members[entry.name] = extract(file, entry);
  }
  return members;
}

}  // namespace pillarize::io
