#include "client/cpp/local_link.hpp"

#include <algorithm>
#include <exception>
#include <utility>

#include "proto/request.hpp"

namespace pillarize::sdk {
namespace {

/// Bounds that keep a request, and its reply's stats, inside one packet.
constexpr std::size_t max_request_bytes = transport::max_packet_bytes / 2;
constexpr std::size_t max_frames = 512;

/// A caller that holds more results than this is keeping them, and not only working on them.
constexpr std::size_t max_results_in_use = transport::local_window;

/// After this many calls in a row that overlapped no other, the next is expected not to either.
constexpr std::size_t lone_calls_to_trust = 3;

/// Copies all but the largest tensor, so that a caller who keeps only those keeps no more regions.
void copy_out_small_tensors(std::span<wire::Piece> tensors) {
  const auto largest =
      std::ranges::max_element(tensors, {}, [](const auto& one) { return one.bytes.size(); });
  for (wire::Piece& tensor : tensors) {
    const std::size_t size = tensor.bytes.size();
    if (size == 0 || &tensor == &*largest) continue;
    const Block copy = heap_block(size);
    std::ranges::copy(tensor.bytes, copy.get());
    tensor = {{copy.get(), size}, copy};
  }
}

}  // namespace

struct LocalLink::Slot {
  /// Where the result or the allocation is to be.
  Device device{};
  bool is_allocation = false;
  std::optional<Stream> stream{};

  bool answered = false;
  v1::LocalReply packet{};
  wire::Piece region{};
  /// Why the region could not be mapped.
  std::exception_ptr failure{};
};

LocalLink::LocalLink(const std::string& path, const Deadline& deadline)
    : socket_(std::make_shared<transport::LocalSocket>(
          transport::LocalSocket::connect(path + std::string(transport::local_suffix)))) {
  v1::Hello hello;
  read(hello, nullptr, deadline);
  if (hello.protocol() != transport::local_protocol) {
    throw Unavailable("the server's shared memory is of another release of pillarize");
  }
  gpu_uuid_ = hello.gpu_uuid();
}

LocalLink::~LocalLink() { socket_->shut_down(); }

std::string LocalLink::uuid_of(Device device) {
  const std::lock_guard lock(mutex_);
  std::string& uuid = uuids_[device.index];
  if (uuid.empty()) uuid = transport::gpu::uuid(device);
  return uuid;
}

void LocalLink::require_same_gpu(Device device) {
  if (gpu_uuid_.empty()) throw DeviceUnavailable("the server runs on the CPU");
  if (const std::string own = uuid_of(device); own != gpu_uuid_) {
    throw DeviceUnavailable("that is " + own + ", but the server runs on " + gpu_uuid_);
  }
}

Block LocalLink::allocate(std::size_t bytes, Device device, const Deadline& deadline) {
  std::optional<wire::Piece> region = regions_->spare_input(bytes, device);
  if (!region) {
    v1::LocalRequest request;
    request.set_allocate(bytes);
    request.set_on_device(device.is_cuda());
    const auto slot = std::make_shared<Slot>(Slot{.device = device, .is_allocation = true});
    if (!post(request, slot, transport::local_window, deadline) || !await(*slot, deadline))
      return {};
    region = std::move(slot->region);
  }
  if (!region->owner || region->bytes.size() < bytes) return {};
  return {region->owner, const_cast<std::byte*>(region->bytes.data())};
}

std::shared_ptr<LocalLink::Slot> LocalLink::send(v1::VoxelizeRequest header, Points& points,
                                                 const RequestOptions& options, std::size_t window,
                                                 const Deadline& deadline) {
  const auto is_shared = [&](const Cloud& cloud) {
    return cloud.owner && regions_->find(cloud.data);
  };
  const auto move_to = [&](Device device) {
    return points.gather(
        is_shared, [&](std::size_t bytes) { return allocate(bytes, device, deadline); }, device,
        !gpu_uuid_.empty());
  };
  if (points.frames().size() > max_frames) return nullptr;
  const Device source = points.device();
  const bool on_gpu = source.is_cuda() && uuid_of(source) == gpu_uuid_ && move_to(source);
  if (!on_gpu && !move_to(Device::cpu())) return nullptr;
  v1::LocalRequest request;
  *request.mutable_voxelize() = std::move(header);
  for (const wire::Piece& piece : wire::encode(points.frames(), *request.mutable_voxelize())) {
    *request.add_points() = regions_->find(piece.bytes).value_or(v1::Extent());
  }
  request.set_on_device(options.output.is_cuda());
  if (request.ByteSizeLong() > max_request_bytes) return nullptr;

  auto slot = std::make_shared<Slot>(Slot{.device = options.output, .stream = options.stream});
  return post(request, slot, std::min(window, transport::local_window), deadline) ? slot : nullptr;
}

std::optional<LocalLink::Answer> LocalLink::receive(Slot& slot, const Deadline& deadline) {
  if (!await(slot, deadline) || slot.packet.no_room()) return std::nullopt;
  if (slot.failure) std::rethrow_exception(slot.failure);

  Answer answer{.header = std::move(*slot.packet.mutable_reply())};
  if (answer.header.has_error()) return answer;
  const auto [region, owner] = std::move(slot.region);
  const auto inside = [size = region.size()](const v1::Extent& extent) {
    return extent.offset() <= size && extent.size() <= size - extent.offset() &&
           extent.offset() % sizeof(float) == 0;
  };
  const auto& extents = slot.packet.tensors();
  if (extents.size() != std::ssize(answer.tensors) ||
      !std::all_of(extents.begin(), extents.end(), inside)) {
    throw ServiceError("the server's reply cannot be right: its tensors are not in their region");
  }
  for (int i = 0; i < extents.size(); ++i) {
    answer.tensors[i] = {region.subspan(extents[i].offset(), extents[i].size()), owner};
  }
  if (!slot.device.is_cuda() && regions_->results_held() > max_results_in_use)
    copy_out_small_tensors(answer.tensors);
  return answer;
}

bool LocalLink::ended() const {
  const std::lock_guard lock(mutex_);
  return ended_;
}

bool LocalLink::post(v1::LocalRequest& request, const std::shared_ptr<Slot>& slot,
                     std::size_t window, const Deadline& deadline) {
  std::unique_lock lock(mutex_);
  wait(lock, deadline, [&] { return unanswered_.size() < window; });
  if (ended_) return false;
  if (request.has_voxelize()) lone_calls_ = unanswered_.empty() ? lone_calls_ + 1 : 0;
  request.set_alone(lone_calls_ > lone_calls_to_trust);
  try {
    if (!regions_->send(request)) return false;
  } catch (const Unavailable&) {
    ended_ = true;
    return false;
  }
  unanswered_.push_back(slot);
  return true;
}

bool LocalLink::await(const Slot& slot, const Deadline& deadline) {
  std::unique_lock lock(mutex_);
  wait(lock, deadline, [&] { return slot.answered; });
  return slot.answered;
}

void LocalLink::wait(std::unique_lock<std::mutex>& lock, const Deadline& deadline,
                     const std::function<bool()>& done) {
  while (!done() && !ended_) {
    if (reading_) {
      deadline.wait(changed_, lock, [&] { return !reading_ || done() || ended_; });
      continue;
    }
    v1::LocalReply packet;
    transport::Descriptor shared;
    bool gone = false;
    std::exception_ptr given_up;
    reading_ = true;
    lock.unlock();
    try {
      read(packet, &shared, deadline);
    } catch (const Unavailable&) {
      gone = true;
    } catch (...) {
      given_up = std::current_exception();
    }
    lock.lock();
    reading_ = false;
    changed_.notify_all();
    if (given_up) std::rethrow_exception(given_up);
    ended_ |= gone || unanswered_.empty();
    if (!ended_) deliver(std::move(packet), shared);
  }
}

void LocalLink::read(google::protobuf::MessageLite& packet, transport::Descriptor* shared,
                     const Deadline& deadline) {
  const auto received = [&] { return socket_->receive(packet, shared); };
  if (spin(received)) return;
  while (!received()) socket_->wait(deadline.next_check());
}

void LocalLink::deliver(v1::LocalReply packet, const transport::Descriptor& shared) {
  const std::shared_ptr<Slot> slot = std::move(unanswered_.front());
  unanswered_.pop_front();
  // Nobody will read the result of an abandoned call, and its stream may be gone.
  if (slot.use_count() == 1) slot->stream = Stream{};
  try {
    slot->region = slot->is_allocation
                       ? regions_->take_input(packet, shared, slot->device)
                       : regions_->take_result(packet, shared, slot->device, slot->stream);
  } catch (const Error&) {
    slot->failure = std::current_exception();
  }
  slot->packet = std::move(packet);
  slot->answered = true;
}

}  // namespace pillarize::sdk
