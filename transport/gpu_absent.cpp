#include "pillarize/error.hpp"
#include "transport/gpu.hpp"

namespace pillarize::transport::gpu {
namespace {

[[noreturn]] void absent() { throw DeviceUnavailable("this build of pillarize has no CUDA"); }

}  // namespace

std::string uuid(Device) { absent(); }
std::size_t granularity(Device) { absent(); }
Block create_shared(std::size_t, Device, Descriptor&) { absent(); }
Block open_shared(const Descriptor&, std::size_t, Device) { absent(); }
Block pin(const Block&, std::size_t, Device) { absent(); }
Block upload(std::span<const std::byte>, Device) { absent(); }
void copy(std::byte*, Device, std::span<const std::byte>, Device) { absent(); }
void copy_async(std::byte*, std::span<const std::byte>, Device, Stream) { absent(); }
void wait(Device, Stream) { absent(); }
std::shared_ptr<CUstream_st> make_stream(Device) { absent(); }
Fence fence(Device, std::optional<Stream>) { absent(); }
bool is_done(const Fence&) { absent(); }

}  // namespace pillarize::transport::gpu
