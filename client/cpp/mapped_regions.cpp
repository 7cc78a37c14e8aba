#include "client/cpp/mapped_regions.hpp"

#include <pthread.h>

#include <algorithm>
#include <set>
#include <utility>

#include "client/cpp/fork.hpp"
#include "pillarize/service_error.hpp"

namespace pillarize::sdk {
namespace {

// A client that has stopped calling must not keep the server's shared memory from others.

/// One dropped region up to this size waits for the next request to be released.
constexpr std::size_t max_unreleased_bytes = std::size_t{32} << 20U;
constexpr std::size_t max_spare_input_bytes = std::size_t{64} << 20U;
/// The server cannot take GPU memory back while it is mapped here, so no more is kept.
constexpr std::size_t max_idle_gpu_bytes = std::size_t{256} << 20U;

}  // namespace

/// Keeps a region mapped, and marks it for release to the server when it is dropped.
class MappedRegions::Handle {
 public:
  enum class Use : std::uint8_t { input, result };

  Handle(MappedRegions& owner, std::uint64_t id, transport::Region region, Use use,
         std::optional<Stream> stream)
      : owner_(owner.weak_from_this()),
        id_(id),
        region_(std::move(region)),
        use_(use),
        stream_(stream) {
    const std::lock_guard lock(live().mutex);
    live().handles.insert(this);
    if (use == Use::result) ++owner.results_held_;
  }
  Handle(const Handle&) = delete;
  Handle& operator=(const Handle&) = delete;

  ~Handle() {
    std::unique_lock registered(live().mutex);
    live().handles.erase(this);
    // A child that was forked meanwhile reads these pages, and may still hold the result.
    bool reusable = !region_.private_mapping || !region_.private_mapping->has_replaced();
    registered.unlock();
    transport::gpu::Fence fence;
    try {
      if (use_ == Use::result && region_.device.is_cuda())
        fence = transport::gpu::fence(region_.device, stream_);
    } catch (const Error&) {
      reusable = false;
    }
    const auto owner = owner_.lock();
    if (!owner) return;
    const std::size_t bytes = std::exchange(region_, {}).bytes;
    const std::lock_guard lock(owner->mutex_);
    use_ == Use::input ? owner->drop_input(id_)
                       : owner->drop_result(id_, reusable, std::move(fence));
    owner->release_if_idle(bytes);
  }

  static wire::Piece make(MappedRegions& owner, std::uint64_t id, const transport::Region& region,
                          Use use, std::optional<Stream> stream = {}) {
    return {{region.memory.get(), region.bytes},
            make_fork_safe<Handle>(owner, id, region, use, stream)};
  }

 private:
  /// Every handle of this process. At a fork, each result becomes copy-on-write, as any other
  /// memory does. An input does so only in the child, since the server must see the parent's
  /// writes.
  struct Live {
    std::mutex mutex;
    std::set<Handle*> handles;

    Live() {
      pthread_atfork([] { live().mutex.lock(), live().unshare(Use::result); },
                     [] { live().mutex.unlock(); },
                     [] { live().unshare(Use::input), live().mutex.unlock(); });
    }

    void unshare(Use use) const {
      for (const Handle* handle : handles) {
        const transport::Region& region = handle->region_;
        if (handle->use_ == use && region.private_mapping)
          region.private_mapping->replace(region.memory.get());
      }
    }
  };

  static Live& live() {
    static Live& all = *new Live;
    return all;
  }

  std::weak_ptr<MappedRegions> owner_;
  std::uint64_t id_;
  transport::Region region_;
  Use use_;
  std::optional<Stream> stream_;
};

void MappedRegions::drop_input(std::uint64_t id) {
  std::size_t spare_bytes = 0;
  for (const auto& [other, idle] : inputs_) spare_bytes += idle ? regions_.at(other).bytes : 0;
  inputs_[id] = true;
  if (spare_bytes <= max_spare_input_bytes) return;
  inputs_.erase(id);
  release_.push_back(id);
}

void MappedRegions::drop_result(std::uint64_t id, bool reusable, transport::gpu::Fence fence) {
  --results_held_;
  const auto found = regions_.find(id);
  if (found == regions_.end()) return;
  if (fence) return busy_.push_back({id, found->second.memory, std::move(fence)});
  if (found->second.device.is_cuda() && unanswered_ == 0) {
    std::size_t idle_bytes = 0;
    for (const auto& [other, region] : regions_) {
      const bool idle = other != id && region.device.is_cuda() && region.memory.use_count() == 1;
      idle_bytes += idle ? region.bytes : 0;
    }
    reusable &= idle_bytes <= max_idle_gpu_bytes;
  }
  if (!reusable) regions_.erase(found);
  (reusable ? release_ : forget_).push_back(id);
}

void MappedRegions::release_if_idle(std::size_t dropped_bytes) {
  const std::size_t waiting = release_.size() + forget_.size();
  if (unanswered_ > 0 || waiting < (dropped_bytes > max_unreleased_bytes ? 1 : 2)) return;
  try {
    v1::LocalRequest only_releases;
    send_locked(only_releases);
  } catch (const Unavailable&) {  // NOLINT(bugprone-empty-catch): the server has freed them all.
  }
}

std::optional<transport::Region> MappedRegions::open(const v1::LocalReply& packet,
                                                     const transport::Descriptor& shared,
                                                     Device device) {
  --unanswered_;
  for (const std::uint64_t id : packet.retired()) {
    if (!inputs_.contains(id)) regions_.erase(id);
  }
  const std::uint64_t id = packet.region();
  if (id == 0) return std::nullopt;
  try {
    if (!regions_.contains(id)) {
      if (!shared) throw ResourceExhausted("this process cannot open another file descriptor");
      regions_.emplace(id, transport::open_region(shared, packet.region_bytes(), device));
    }
  } catch (const Error&) {
    forget_.push_back(id);
    throw;
  }
  const transport::Region& region = regions_.at(id);
  if (region.device != device || inputs_.contains(id)) {
    throw ServiceError("the server has sent the wrong region");
  }
  return region;
}

wire::Piece MappedRegions::take_result(const v1::LocalReply& packet,
                                       const transport::Descriptor& shared, Device device,
                                       std::optional<Stream> stream) {
  const std::lock_guard lock(mutex_);
  const auto region = open(packet, shared, device);
  if (!region) return {};
  return Handle::make(*this, packet.region(), *region, Handle::Use::result, stream);
}

wire::Piece MappedRegions::take_input(const v1::LocalReply& packet,
                                      const transport::Descriptor& shared, Device device) {
  const std::lock_guard lock(mutex_);
  return open(packet, shared, device) ? use_input(packet.region()) : wire::Piece{};
}

wire::Piece MappedRegions::use_input(std::uint64_t id) {
  inputs_[id] = false;
  return Handle::make(*this, id, regions_.at(id), Handle::Use::input);
}

std::optional<wire::Piece> MappedRegions::spare_input(std::size_t bytes, Device device) {
  const std::lock_guard lock(mutex_);
  const auto size = [&](std::uint64_t id) { return regions_.at(id).bytes; };
  const auto is_spare = [&](const auto& input) {
    return input.second && regions_.at(input.first).device == device;
  };
  std::uint64_t best = 0;
  for (const auto& input : inputs_) {
    const std::uint64_t id = input.first;
    if (is_spare(input) && size(id) >= bytes && (best == 0 || size(id) < size(best))) best = id;
  }
  if (best != 0) return use_input(best);
  std::erase_if(inputs_, [&](const auto& input) {
    if (is_spare(input)) release_.push_back(input.first);
    return is_spare(input);
  });
  return std::nullopt;
}

std::optional<v1::Extent> MappedRegions::find(wire::Bytes bytes) {
  const auto address = [](const std::byte* data) { return reinterpret_cast<std::uintptr_t>(data); };
  const std::lock_guard lock(mutex_);
  for (const auto& [id, idle] : inputs_) {
    const transport::Region& region = regions_.at(id);
    const std::uintptr_t offset = address(bytes.data()) - address(region.memory.get());
    if (idle || offset > region.bytes || bytes.size() > region.bytes - offset) continue;
    v1::Extent extent;
    extent.set_region(id);
    extent.set_offset(offset);
    extent.set_size(bytes.size());
    return extent;
  }
  return std::nullopt;
}

bool MappedRegions::send(v1::LocalRequest& request) {
  const std::lock_guard lock(mutex_);
  const bool sent = send_locked(request);
  unanswered_ += sent ? 1 : 0;
  return sent;
}

bool MappedRegions::send_locked(v1::LocalRequest& request) {
  for (auto next = busy_.begin(); next != busy_.end();) {
    if (transport::gpu::is_done(next->fence)) {
      release_.push_back(next->id);
      next = busy_.erase(next);
    } else {
      ++next;
    }
  }
  const auto list = [](const std::vector<std::uint64_t>& ids, auto* to) {
    to->Assign(ids.data(), ids.data() + std::min(ids.size(), transport::max_listed_regions));
  };
  list(release_, request.mutable_release());
  list(forget_, request.mutable_forget());
  if (!socket_->send(request)) return false;
  release_.erase(release_.begin(), release_.begin() + request.release_size());
  forget_.erase(forget_.begin(), forget_.begin() + request.forget_size());
  return true;
}

}  // namespace pillarize::sdk
