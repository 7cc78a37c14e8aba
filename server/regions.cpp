#include "server/regions.hpp"

#include <algorithm>
#include <atomic>
#include <utility>

#include "server/checks.hpp"
#include "transport/gpu.hpp"

namespace pillarize::server {
namespace {

/// Also bounds the number of regions, well below the kernel's limit on a process's mappings.
constexpr std::size_t host_granularity = std::size_t{256} << 10U;

/// Leaves room for the next frame to be somewhat larger.
std::size_t region_size(std::size_t bytes, Device device) {
  const std::size_t unit =
      device.is_cuda() ? transport::gpu::granularity(device) : host_granularity;
  return ((bytes + bytes / 8) / unit + 1) * unit;
}

}  // namespace

struct Regions::Entry {
  Entry(const Budget& budget, const std::string& client) : claim(budget, client) {}

  [[nodiscard]] bool idle() const { return !with_client && users == 0; }

  Budget::Claim claim;
  transport::Region region;
  /// Keeps a host region pinned, for a server on a GPU.
  Block pinned;
  /// Open until the client has been sent it.
  transport::Descriptor shared;
  bool with_client = false;
  std::atomic<int> users = 0;
};

Regions::Regions(const Engine& engine, Directory& directory, std::string client)
    : engine_(engine), directory_(directory), client_(std::move(client)) {
  const std::lock_guard lock(directory_.mutex);
  directory_.all.push_back(this);
}

Regions::~Regions() {
  const std::lock_guard lock(directory_.mutex);
  directory_.all.remove(this);
}

Regions::Held Regions::take(std::size_t bytes, Device device) {
  const std::lock_guard lock(mutex_);
  // A small result must not tie up a large region for as long as it is held.
  const std::size_t largest = 4 * std::max(bytes, 2 * host_granularity);
  auto best = entries_.end();
  for (auto next = entries_.begin(); next != entries_.end(); ++next) {
    const transport::Region& region = next->second->region;
    if (next->second->idle() && region.device == device && region.bytes >= bytes &&
        region.bytes <= largest &&
        (best == entries_.end() || region.bytes < best->second->region.bytes)) {
      best = next;
    }
  }
  if (best == entries_.end()) best = entries_.emplace(next_id_++, create(bytes, device)).first;
  return {best->first, use(best->second)};
}

std::shared_ptr<Regions::Entry> Regions::create(std::size_t bytes, Device device) {
  const Config& config = engine_.config();
  const auto no_room = [&] {
    return NoRoom("there is no room for " + std::to_string(bytes) + " bytes of shared memory in " +
                  setting_of(config.limits, &Limits::client_shared_bytes) + " and " +
                  setting_of(config.limits, &Limits::shared_bytes));
  };
  const auto quota = static_cast<std::size_t>(config.limits.client_shared_bytes);
  const std::size_t size = region_size(std::min(bytes, quota), device);
  if (size > quota) throw no_room();

  auto entry = std::make_shared<Entry>(engine_.shared_memory(), client_);
  while (!entry->claim.resize(size)) {
    if (retire_one(false)) continue;
    std::size_t own = size;
    for (const auto& held : entries_) own += held.second->region.bytes;
    if (own > quota || !reclaim_from_others()) throw no_room();
  }
  entry->region = transport::create_region(size, device, entry->shared);
  if (config.device.is_cuda() && !device.is_cuda()) {
    entry->pinned = transport::gpu::pin(entry->region.memory, size, config.device);
  }
  return entry;
}

/// Drops the oldest idle region.
bool Regions::retire_one(bool only_host) {
  const auto oldest = std::ranges::find_if(entries_, [&](const auto& entry) {
    return entry.second->idle() && !(only_host && entry.second->region.device.is_cuda());
  });
  if (oldest == entries_.end()) return false;
  Entry& entry = *oldest->second;
  if (!entry.shared) retired_.push_back(oldest->first);
  entry.pinned.reset();
  if (!entry.region.device.is_cuda()) transport::discard_pages(entry.region);
  entries_.erase(oldest);
  return true;
}

/// GPU memory is not taken, since only its client's unmapping frees it. A connection that is busy
/// is skipped, which also keeps two that reclaim at once from waiting for each other.
bool Regions::reclaim_from_others() {
  const std::lock_guard lock(directory_.mutex);
  return std::ranges::any_of(directory_.all, [&](Regions* other) {
    if (other == this) return false;
    const std::unique_lock free(other->mutex_, std::try_to_lock);
    return free && other->retire_one(true);
  });
}

Block Regions::use(const std::shared_ptr<Entry>& entry) {
  ++entry->users;
  return {entry->region.memory.get(), [entry](std::byte*) { --entry->users; }};
}

Regions::Handover Regions::hand_over(std::uint64_t id) {
  const std::lock_guard lock(mutex_);
  Entry& entry = *entries_.at(id);
  entry.with_client = true;
  return {entry.region.bytes, std::move(entry.shared)};
}

void Regions::release(std::uint64_t id, bool reusable) {
  const std::lock_guard lock(mutex_);
  const auto found = entries_.find(id);
  if (found == entries_.end() || !found->second->with_client) return;
  found->second->with_client = false;
  if (!reusable) entries_.erase(found);
}

std::pair<wire::Piece, Device> Regions::view(std::uint64_t id, std::uint64_t offset,
                                             std::uint64_t size) {
  const std::lock_guard lock(mutex_);
  const auto found = entries_.find(id);
  if (found == entries_.end() || !found->second->with_client) {
    throw InvalidArgument("this client has no region " + std::to_string(id));
  }
  const transport::Region& region = found->second->region;
  if (offset > region.bytes || size > region.bytes - offset) {
    throw InvalidArgument("a cloud reaches past the end of its region");
  }
  return {{{region.memory.get() + offset, size}, use(found->second)}, region.device};
}

std::vector<std::uint64_t> Regions::take_retired(std::size_t limit) {
  const std::lock_guard lock(mutex_);
  const auto first = retired_.end() - static_cast<std::ptrdiff_t>(std::min(limit, retired_.size()));
  std::vector<std::uint64_t> taken(first, retired_.end());
  retired_.erase(first, retired_.end());
  return taken;
}

}  // namespace pillarize::server
