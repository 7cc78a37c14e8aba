#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <memory>
#include <span>
#include <string>
#include <string_view>

#include "pillarize/error.hpp"
#include "pillarize/memory.hpp"

namespace pillarize::io {

/// The largest file that is read, and the most that a compressed one may unpack to.
inline constexpr std::size_t max_file_bytes = std::size_t{16} << 30U;

/// A file's contents. Copies share the memory, which lasts as long as any of them.
struct Bytes {
  std::span<std::byte> data{};
  std::shared_ptr<const void> owner{};

  [[nodiscard]] std::string_view text() const {
    return {reinterpret_cast<const char*>(data.data()), data.size()};
  }
};

/// Uninitialised memory. A pool's comes in huge pages, which fill several times as fast as the
/// heap's.
Bytes allocate(std::size_t size, const Allocator& allocator = Pool());

/// Reads a regular file whole. Throws InvalidArgument, naming the file and the cause.
Bytes read_file(const std::filesystem::path& path, const Allocator& allocator = Pool(),
                std::size_t max_bytes = max_file_bytes);

/// Writes `parts` one after another, and makes any missing folder. The file appears whole or not at
/// all, even if the process is killed; the hidden `.NAME.partial` that a kill leaves is taken over
/// by the next write. Throws Error, naming the file and the cause.
void write_file(const std::filesystem::path& path,
                std::span<const std::span<const std::byte>> parts);

/// The CRC-32 of ZIP and PNG, continued from `crc`.
std::uint32_t checksum(std::span<const std::byte> bytes, std::uint32_t crc = 0);

/// With the ASCII letters in lower case, in any locale.
std::string to_lower(std::string text);

/// Whether the name ends in `suffix`, which is in lower case, whatever the name's own case.
bool has_suffix(const std::filesystem::path& path, std::string_view suffix);

/// Returns `read()`, and puts the file's name before the message of an InvalidArgument.
template <typename Read>
auto naming(const std::filesystem::path& path, const Read& read) {
  try {
    return read();
  } catch (const InvalidArgument& error) {
    throw InvalidArgument(path.string() + ": " + error.what());
  }
}

}  // namespace pillarize::io
