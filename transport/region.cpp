#include "transport/region.hpp"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>

#include <utility>

#include "pillarize/service_error.hpp"
#include "transport/gpu.hpp"

namespace pillarize::transport {
namespace {

Block map(const Descriptor& file, std::size_t bytes) {
  void* start = ::mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_SHARED, file.get(), 0);
  if (start == MAP_FAILED) throw ResourceExhausted("cannot map shared memory: " + last_error());
  return {static_cast<std::byte*>(start), [bytes](std::byte* data) { ::munmap(data, bytes); }};
}

}  // namespace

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
  return {map(shared, bytes), bytes, device};
}

}  // namespace pillarize::transport
