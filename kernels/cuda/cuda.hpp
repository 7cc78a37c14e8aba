#pragma once

#include <cstddef>
#include <memory>
#include <span>
#include <string>

#include "core/backend.hpp"
#include "core/scatter_job.hpp"
#include "pillarize/memory.hpp"

/// All that the rest of the library asks of CUDA. A build without it has absent.cpp instead.
namespace pillarize::cuda {

/// Throws DeviceUnavailable, saying why, unless our kernels can run on that GPU.
void require(int device);
std::string product_name(int device);
void synchronize(int device);

std::byte* allocate(Pool::Kind kind, int device, std::size_t bytes);
void release(Pool::Kind kind, int device, std::byte* memory) noexcept;

/// Copies to or from a GPU. Within one GPU the copy is only queued; any other is waited for.
void copy_points(std::span<const std::byte> source, Device from, std::byte* target, Device to,
                 Stream stream);

/// Where the memory at that address lies. Without a GPU, that is the host.
Device locate(const void* address);

/// Device memory that only work on this stream gets again, so that it is reused in stream order.
Pool stream_pool(int device, Stream stream);

std::unique_ptr<Backend> make_backend(int device, const Plan& plan);
void scatter(const ScatterJob& job, int device, Stream stream);
void gather(const ScatterJob& job, int device, Stream stream);

}  // namespace pillarize::cuda
