#pragma once

#include <atomic>
#include <cstdint>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <vector>

#include "pillarize/v1/local.pb.h"
#include "proto/pieces.hpp"
#include "transport/gpu.hpp"
#include "transport/local_socket.hpp"
#include "transport/region.hpp"

namespace pillarize::sdk {

/// The regions that one connection has mapped, and which of them it may release.
/// Any thread may use it. The blocks that it hands out may outlive it.
class MappedRegions : public std::enable_shared_from_this<MappedRegions> {
 public:
  explicit MappedRegions(std::shared_ptr<transport::LocalSocket> socket)
      : socket_(std::move(socket)) {}

  /// Sends a request, with the regions that can be released. False if the socket is full. Throws
  /// Unavailable.
  bool send(v1::LocalRequest& request);

  /// Maps the region that a reply hands over, if it is new, and unmaps those that it retires. The
  /// region of a result is released when the block is dropped and `stream` has caught up.
  wire::Piece take_result(const v1::LocalReply& packet, const transport::Descriptor& shared,
                          Device device, std::optional<Stream> stream);

  /// The same for a region to write points into, which is kept for spare_input() when dropped.
  wire::Piece take_input(const v1::LocalReply& packet, const transport::Descriptor& shared,
                         Device device);

  /// The smallest idle input region of at least that size. If there is none, the device's idle ones
  /// are released.
  std::optional<wire::Piece> spare_input(std::size_t bytes, Device device);

  /// Where the bytes lie, if that is inside an input region.
  std::optional<v1::Extent> find(wire::Bytes bytes);

  /// Results that have not been dropped yet.
  [[nodiscard]] std::size_t results_held() const { return results_held_; }

 private:
  class Handle;
  struct Busy {
    std::uint64_t id;
    /// Stays mapped until the fence, which is dropped first, is done.
    Block memory;
    transport::gpu::Fence fence;
  };

  std::optional<transport::Region> open(const v1::LocalReply& packet,
                                        const transport::Descriptor& shared, Device device);
  wire::Piece use_input(std::uint64_t id);
  void drop_input(std::uint64_t id);
  void drop_result(std::uint64_t id, bool reusable, transport::gpu::Fence fence);
  void release_if_idle(std::size_t dropped_bytes);
  bool send_locked(v1::LocalRequest& request);

  std::shared_ptr<transport::LocalSocket> socket_;
  std::atomic<std::size_t> results_held_ = 0;
  std::mutex mutex_;
  std::size_t unanswered_ = 0;
  std::map<std::uint64_t, transport::Region> regions_;
  /// Input regions, and whether each is idle.
  std::map<std::uint64_t, bool> inputs_;
  std::vector<Busy> busy_;
  std::vector<std::uint64_t> release_;
  std::vector<std::uint64_t> forget_;
};

}  // namespace pillarize::sdk
