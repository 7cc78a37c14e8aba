#include "client/cpp/loans.hpp"

#include <algorithm>
#include <utility>

#include "client/cpp/fork.hpp"
#include "pillarize/service_error.hpp"
#include "proto/local_socket.hpp"

namespace pillarize::sdk {

/// Keeps a region mapped, and tells the loans, if they are still there, when it is dropped.
class Loans::Lease {
 public:
  enum class Use : std::uint8_t { input, result };

  Lease(Loans& loans, std::uint64_t id, wire::Region region, Use use, std::optional<Stream> stream)
      : loans_(loans.weak_from_this()),
        id_(id),
        region_(std::move(region)),
        use_(use),
        stream_(stream) {
    if (use == Use::result) ++loans.results_held_;
  }
  Lease(const Lease&) = delete;
  Lease& operator=(const Lease&) = delete;

  ~Lease() {
    // A child that was forked meanwhile sees these pages, and may still hold the result.
    bool reusable = forks_ == fork_count() || region_.device.is_cuda();
    wire::gpu::Fence fence;
    try {
      if (region_.device.is_cuda()) fence = wire::gpu::fence(region_.device, stream_);
    } catch (const Error&) {
      reusable = false;
    }
    const auto loans = loans_.lock();
    if (!loans) return;
    if (use_ == Use::result) --loans->results_held_;
    const std::lock_guard lock(loans->mutex_);
    if (use_ == Use::input) {
      loans->inputs_[id_] = true;
    } else if (!reusable) {
      loans->regions_.erase(id_);
      loans->forget_.push_back(id_);
    } else if (fence) {
      loans->busy_.push_back({id_, region_.memory, std::move(fence)});
    } else {
      loans->release_.push_back(id_);
    }
  }

  static wire::Piece make(Loans& loans, std::uint64_t id, const wire::Region& region, Use use,
                          std::optional<Stream> stream = {}) {
    return {{region.memory.get(), region.bytes},
            make_fork_safe<Lease>(loans, id, region, use, stream)};
  }

 private:
  std::weak_ptr<Loans> loans_;
  std::uint64_t id_;
  wire::Region region_;
  Use use_;
  std::optional<Stream> stream_;
  std::uint64_t forks_ = fork_count();
};

std::optional<wire::Region> Loans::open(const v1::LocalReply& packet,
                                        const wire::Descriptor& shared, Device device) {
  for (const std::uint64_t id : packet.retired()) {
    if (!inputs_.contains(id)) regions_.erase(id);
  }
  const std::uint64_t id = packet.region();
  if (id == 0) return std::nullopt;
  try {
    if (!regions_.contains(id)) {
      if (!shared) throw ResourceExhausted("this process cannot open another file descriptor");
      regions_.emplace(id, wire::open_region(shared, packet.region_bytes(), device));
    }
  } catch (const Error&) {
    forget_.push_back(id);
    throw;
  }
  const wire::Region& region = regions_.at(id);
  if (region.device != device || inputs_.contains(id)) {
    throw ServiceError("the server has lent the wrong region");
  }
  return region;
}

wire::Piece Loans::take_result(const v1::LocalReply& packet, const wire::Descriptor& shared,
                               Device device, std::optional<Stream> stream) {
  const std::lock_guard lock(mutex_);
  const auto region = open(packet, shared, device);
  if (!region) return {};
  return Lease::make(*this, packet.region(), *region, Lease::Use::result, stream);
}

wire::Piece Loans::take_input(const v1::LocalReply& packet, const wire::Descriptor& shared) {
  const std::lock_guard lock(mutex_);
  return open(packet, shared, Device::cpu()) ? lease_input(packet.region()) : wire::Piece{};
}

wire::Piece Loans::lease_input(std::uint64_t id) {
  inputs_[id] = false;
  return Lease::make(*this, id, regions_.at(id), Lease::Use::input);
}

std::optional<wire::Piece> Loans::spare_input(std::size_t bytes) {
  const std::lock_guard lock(mutex_);
  const auto size = [&](std::uint64_t id) { return regions_.at(id).bytes; };
  std::uint64_t best = 0;
  for (const auto& [id, idle] : inputs_) {
    if (idle && size(id) >= bytes && (best == 0 || size(id) < size(best))) best = id;
  }
  if (best != 0) return lease_input(best);
  std::erase_if(inputs_, [&](const auto& input) {
    if (input.second) release_.push_back(input.first);
    return input.second;
  });
  return std::nullopt;
}

std::optional<v1::Extent> Loans::find(wire::Bytes bytes) {
  const auto address = [](const std::byte* data) { return reinterpret_cast<std::uintptr_t>(data); };
  const std::lock_guard lock(mutex_);
  for (const auto& [id, idle] : inputs_) {
    const wire::Region& region = regions_.at(id);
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

void Loans::list_returns(v1::LocalRequest& request) {
  const std::lock_guard lock(mutex_);
  for (auto next = busy_.begin(); next != busy_.end();) {
    if (wire::gpu::passed(next->fence)) {
      release_.push_back(next->id);
      next = busy_.erase(next);
    } else {
      ++next;
    }
  }
  const auto list = [](const std::vector<std::uint64_t>& ids, auto* to) {
    to->Assign(ids.data(), ids.data() + std::min(ids.size(), wire::max_listed_regions));
  };
  list(release_, request.mutable_release());
  list(forget_, request.mutable_forget());
}

void Loans::sent(const v1::LocalRequest& request) {
  const std::lock_guard lock(mutex_);
  release_.erase(release_.begin(), release_.begin() + request.release_size());
  forget_.erase(forget_.begin(), forget_.begin() + request.forget_size());
}

}  // namespace pillarize::sdk
