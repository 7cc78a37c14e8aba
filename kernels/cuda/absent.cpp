#include "cuda/cuda.hpp"
#include "pillarize/error.hpp"

namespace pillarize::cuda {
namespace {

[[noreturn]] void absent() {
  throw DeviceUnavailable("no GPU can be used: pillarize was built without CUDA");
}

}  // namespace

void require(int /*device*/) { absent(); }
std::string product_name(int /*device*/) { absent(); }
void synchronize(int /*device*/) { absent(); }
std::byte* allocate(Pool::Kind /*kind*/, int /*device*/, std::size_t /*bytes*/) { absent(); }
void release(Pool::Kind /*kind*/, int /*device*/, std::byte* /*memory*/) noexcept {}
void copy_points(std::span<const std::byte> /*source*/, Device /*from*/, std::byte* /*target*/,
                 Device /*to*/, Stream /*stream*/) {
  absent();
}
Device locate(const void* /*address*/) { absent(); }
Pool stream_pool(int /*device*/, Stream /*stream*/) { absent(); }
std::unique_ptr<Backend> make_backend(int /*device*/, const Plan& /*plan*/) { absent(); }
void scatter(const ScatterJob& /*job*/, int /*device*/, Stream /*stream*/) { absent(); }
void gather(const ScatterJob& /*job*/, int /*device*/, Stream /*stream*/) { absent(); }

}  // namespace pillarize::cuda
