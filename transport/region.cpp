#include "transport/region.hpp"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>

#include <utility>

#include "pillarize/service_error.hpp"
#include "transport/gpu.hpp"

namespace pillarize::transport {
namespace {

std::byte* map_file(const Descriptor& file, std::size_t bytes, int flags) {
  void* start = ::mmap(nullptr, bytes, PROT_READ | PROT_WRITE, flags, file.get(), 0);
  if (start == MAP_FAILED) throw ResourceExhausted("cannot map shared memory: " + last_error());
  return static_cast<std::byte*>(start);
}

Block map(const Descriptor& file, std::size_t bytes) {
  return {map_file(file, bytes, MAP_SHARED), [bytes](std::byte* data) { ::munmap(data, bytes); }};
}

}  // namespace

PrivateMapping::PrivateMapping(const Descriptor& shared, std::size_t bytes)
    : start_(map_file(shared, bytes, MAP_PRIVATE | MAP_NORESERVE)), bytes_(bytes) {}

PrivateMapping::~PrivateMapping() {
  if (start_ != nullptr) ::munmap(start_, bytes_);
}

void PrivateMapping::replace(std::byte* shared_start) noexcept {
  if (start_ == nullptr) return;
  ::mremap(std::exchange(start_, nullptr), bytes_, bytes_, MREMAP_MAYMOVE | MREMAP_FIXED,
           shared_start);
}

void discard_pages(const Region& region) {
  ::madvise(region.memory.get(), region.bytes, MADV_REMOVE);
}

Region create_region(std::size_t bytes, Device device, Descriptor& shared) {
  if (device.is_cuda()) return {gpu::create_shared(bytes, device, shared), bytes, device};
  shared = Descriptor(::memfd_create("pillarize", MFD_CLOEXEC | MFD_ALLOW_SEALING));
  if (!shared || ::ftruncate(shared.get(), static_cast<off_t>(bytes)) != 0 ||
      ::fcntl(shared.get(), F_ADD_SEALS, F_SEAL_SHRINK | F_SEAL_GROW | F_SEAL_SEAL) != 0) {
    throw ResourceExhausted("cannot create shared memory: " + last_error());
  }
  return {map(shared, bytes), bytes, device};
}

Region open_region(const Descriptor& shared, std::size_t bytes, Device device) {
  if (device.is_cuda()) return {gpu::open_shared(shared, bytes, device), bytes, device};
  // A file that is shorter than its mapping, now or later, would kill its reader with SIGBUS.
  const int seals = ::fcntl(shared.get(), F_GET_SEALS);
  struct stat file{};
  if (seals < 0 || (seals & F_SEAL_SHRINK) == 0 || ::fstat(shared.get(), &file) != 0 ||
      std::cmp_less(file.st_size, bytes)) {
    throw ServiceError("the server's shared memory is not sealed at the size that it states");
  }
  return {map(shared, bytes), bytes, device, std::make_shared<PrivateMapping>(shared, bytes)};
}

}  // namespace pillarize::transport
