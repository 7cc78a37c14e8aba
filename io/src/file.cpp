#include "pillarize/io/file.hpp"

#include <fcntl.h>
#include <isa-l/crc.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <system_error>
#include <utility>

namespace pillarize::io {
namespace {

/// The result of a system call, tried again if a signal interrupts it.
template <typename Call>
auto checked(const Call& call) {
  while (true) {
    if (const auto result = call(); result >= 0) return result;
    if (errno != EINTR) throw std::system_error(errno, std::generic_category());
  }
}

class File {
 public:
  File(const std::filesystem::path& path, unsigned flags)
      : descriptor_(
            checked([&] { return ::open(path.c_str(), flags | unsigned{O_CLOEXEC}, 0666); })) {}
  File(File&& other) noexcept : descriptor_(std::exchange(other.descriptor_, -1)) {}
  File& operator=(File&&) = delete;
  ~File() {
    if (descriptor_ >= 0) ::close(descriptor_);
  }

  [[nodiscard]] int descriptor() const { return descriptor_; }
  [[nodiscard]] struct stat status() const {
    struct stat found{};
    checked([&] { return ::fstat(descriptor_, &found); });
    return found;
  }

 private:
  int descriptor_;
};

/// Opens `path` empty, once no other process is writing it.
File claim(const std::filesystem::path& path) {
  while (true) {
    File file(path, O_WRONLY | O_CREAT | O_NOFOLLOW);
    // Where the file system has no locks, only two writers of one output go unprotected.
    ::flock(file.descriptor(), LOCK_EX);
    const struct stat opened = file.status();
    struct stat named{};
    if (::stat(path.c_str(), &named) != 0 || named.st_ino != opened.st_ino) continue;
    // ext4 flushes a truncated file when it is closed, so a new one is left alone.
    if (opened.st_size > 0) checked([&] { return ::ftruncate(file.descriptor(), 0); });
    return file;
  }
}

/// Where the file system can do it, this saves it accounting for each block as it is written, which
/// on ext4 is a third of the cost. A failure that matters will fail the write too.
void reserve(const File& file, std::span<const std::span<const std::byte>> parts) {
  off_t size = 0;
  for (const auto part : parts) size += std::ssize(part);
  ::fallocate(file.descriptor(), 0, 0, size);
}

/// A name too long to be added to is replaced by its checksum.
std::filesystem::path partial_name(const std::filesystem::path& path) {
  constexpr std::size_t longest = 200;
  std::string name = path.filename();
  if (name.size() > longest) name = std::to_string(checksum(std::as_bytes(std::span(name))));
  return path.parent_path() / ("." + name + ".partial");
}

void write_all(const File& file, std::span<const std::byte> bytes) {
  while (!bytes.empty()) {
    bytes = bytes.subspan(
        checked([&] { return ::write(file.descriptor(), bytes.data(), bytes.size()); }));
  }
}

}  // namespace

Bytes allocate(std::size_t size, const Allocator& allocator) {
  const Block block = allocator(size);
  return {{block.get(), size}, block};
}

Bytes read_file(const std::filesystem::path& path, const Allocator& allocator,
                std::size_t max_bytes) {
  return naming(path, [&] {
    try {
      // Without O_NONBLOCK, opening a named pipe would wait for a writer.
      const File file(path, O_RDONLY | O_NONBLOCK);
      const struct stat status = file.status();
      if (S_ISDIR(status.st_mode)) throw InvalidArgument("it is a folder, not a file");
      if (!S_ISREG(status.st_mode)) throw InvalidArgument("it is not a regular file");
      const auto size = static_cast<std::size_t>(status.st_size);
      if (size > max_bytes) {
        throw InvalidArgument("its " + std::to_string(size) + " bytes are over the limit of " +
                              std::to_string(max_bytes));
      }
      Bytes bytes = allocate(size, allocator);
      for (auto rest = bytes.data; !rest.empty();) {
        const auto got =
            checked([&] { return ::read(file.descriptor(), rest.data(), rest.size()); });
        if (got == 0) throw InvalidArgument("it shrank while it was being read");
        rest = rest.subspan(got);
      }
      return bytes;
    } catch (const std::system_error& error) {
      throw InvalidArgument(error.code().message());
    }
  });
}

void write_file(const std::filesystem::path& path,
                std::span<const std::span<const std::byte>> parts) {
  const auto partial = partial_name(path);
  try {
    if (path.has_parent_path()) std::filesystem::create_directories(path.parent_path());
    const File file = claim(partial);
    try {
      reserve(file, parts);
      for (const auto part : parts) write_all(file, part);
      // NFS reports a full disk on close. Closing a copy asks it, and keeps the lock.
      checked([&] { return ::close(::dup(file.descriptor())); });
      std::filesystem::rename(partial, path);
    } catch (...) {
      ::unlink(partial.c_str());
      throw;
    }
  } catch (const std::system_error& error) {
    throw Error("cannot write " + path.string() + ": " + error.code().message());
  }
}

std::uint32_t checksum(std::span<const std::byte> bytes, std::uint32_t crc) {
  return crc32_gzip_refl(crc, reinterpret_cast<const unsigned char*>(bytes.data()), bytes.size());
}

std::string to_lower(std::string text) {
  for (char& letter : text) {
    if (letter >= 'A' && letter <= 'Z') letter += 'a' - 'A';
  }
  return text;
}

bool has_suffix(const std::filesystem::path& path, std::string_view suffix) {
  return to_lower(path.filename().string()).ends_with(suffix);
}

}  // namespace pillarize::io
