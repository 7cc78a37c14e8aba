#include "client/cpp/mapped_regions.hpp"

#include <algorithm>
#include <utility>

#include "client/cpp/fork.hpp"
#include "pillarize/service_error.hpp"
#include "transport/local_socket.hpp"

namespace pillarize::sdk {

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
    if (use == Use::result) ++owner.results_held_;
  }
  Handle(const Handle&) = delete;
  Handle& operator=(const Handle&) = delete;

  ~Handle() {
    // A child that was forked meanwhile sees these pages, and may still hold the result.
    bool reusable = forks_ == fork_count() || region_.device.is_cuda();
    transport::gpu::Fence fence;
    try {
      if (region_.device.is_cuda()) fence = transport::gpu::fence(region_.device, stream_);
    } catch (const Error&) {
      reusable = false;
    }
    const auto owner = owner_.lock();
    if (!owner) return;
    if (use_ == Use::result) --owner->results_held_;
    const std::lock_guard lock(owner->mutex_);
    if (use_ == Use::input) {
      owner->inputs_[id_] = true;
    } else if (!reusable) {
      owner->regions_.erase(id_);
      owner->forget_.push_back(id_);
    } else if (fence) {
      owner->busy_.push_back({id_, region_.memory, std::move(fence)});
    } else {
      owner->release_.push_back(id_);
    }
  }

  static wire::Piece make(MappedRegions& owner, std::uint64_t id, const transport::Region& region,
                          Use use, std::optional<Stream> stream = {}) {
    return {{region.memory.get(), region.bytes},
            make_fork_safe<Handle>(owner, id, region, use, stream)};
  }

 private:
  std::weak_ptr<MappedRegions> owner_;
  std::uint64_t id_;
  transport::Region region_;
  Use use_;
  std::optional<Stream> stream_;
  int forks_ = fork_count();
};

std::optional<transport::Region> MappedRegions::open(const v1::LocalReply& packet,
                                                     const transport::Descriptor& shared,
                                                     Device device) {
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
                                      const transport::Descriptor& shared) {
  const std::lock_guard lock(mutex_);
  return open(packet, shared, Device::cpu()) ? use_input(packet.region()) : wire::Piece{};
}

wire::Piece MappedRegions::use_input(std::uint64_t id) {
  inputs_[id] = false;
  return Handle::make(*this, id, regions_.at(id), Handle::Use::input);
}

std::optional<wire::Piece> MappedRegions::spare_input(std::size_t bytes) {
  const std::lock_guard lock(mutex_);
  const auto size = [&](std::uint64_t id) { return regions_.at(id).bytes; };
  std::uint64_t best = 0;
  for (const auto& [id, idle] : inputs_) {
    if (idle && size(id) >= bytes && (best == 0 || size(id) < size(best))) best = id;
  }
  if (best != 0) return use_input(best);
  std::erase_if(inputs_, [&](const auto& input) {
    if (input.second) release_.push_back(input.first);
    return input.second;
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

void MappedRegions::list_releases(v1::LocalRequest& request) {
  const std::lock_guard lock(mutex_);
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
}

void MappedRegions::sent(const v1::LocalRequest& request) {
  const std::lock_guard lock(mutex_);
  release_.erase(release_.begin(), release_.begin() + request.release_size());
  forget_.erase(forget_.begin(), forget_.begin() + request.forget_size());
}

}  // namespace pillarize::sdk
