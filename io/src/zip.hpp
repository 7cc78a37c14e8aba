#pragma once

#include <cstddef>
#include <filesystem>
#include <map>
#include <span>
#include <string>
#include <vector>

#include "pillarize/io/file.hpp"

// The part of ZIP that NumPy uses. The ZIP libraries copy every byte through a small buffer and a
// table-driven CRC, which would take several times as long as the rest of a conversion.
namespace pillarize::io {

/// A member to store: `head`, then `body`.
struct ZipMember {
  std::string name;
  std::string head;
  std::span<const std::byte> body;
};

/// Stores the members uncompressed, undated, and each at a multiple of 64 bytes.
void write_zip(const std::filesystem::path& path, const std::vector<ZipMember>& members);

/// The stored and deflated members by name, with their checksums verified.
std::map<std::string, Bytes> parse_zip(const Bytes& file);

}  // namespace pillarize::io
