#pragma once

#include <cstddef>
#include <cstdint>
#include <list>
#include <map>
#include <memory>
#include <mutex>
#include <string>
#include <utility>
#include <vector>

#include "pillarize/error.hpp"
#include "proto/pieces.hpp"
#include "server/engine.hpp"
#include "transport/region.hpp"

namespace pillarize::server {

/// The shared memory of one connection. No region ever passes to another. Any thread may use it.
class Regions {
 public:
  /// The client's quota, or the server's, is used up.
  class NoRoom : public ResourceExhausted {
   public:
    using ResourceExhausted::ResourceExhausted;
  };

  /// A region that the server is using, for as long as `memory` is held.
  struct Held {
    std::uint64_t id = 0;
    Block memory{};
  };

  struct Handover {
    std::size_t bytes = 0;
    /// Set only the first time that the client is given this region.
    transport::Descriptor shared{};
  };

  /// The Regions of every connection, so that one can reclaim the memory that others leave idle.
  struct Directory {
    std::mutex mutex;
    std::list<Regions*> all;
  };

  Regions(const Engine& engine, Directory& directory, std::string client);
  ~Regions();

  /// An idle region of at least that size, or a new one. Throws NoRoom.
  Held take(std::size_t bytes, Device device);

  /// Marks a held region as the client's, until release().
  Handover hand_over(std::uint64_t id);

  /// With `reusable` false, the region is dropped. A region that the client does not hold is
  /// ignored.
  void release(std::uint64_t id, bool reusable);

  /// Bytes of a region that the client holds, and where they are. Throws InvalidArgument.
  std::pair<wire::Piece, Device> view(std::uint64_t id, std::uint64_t offset, std::uint64_t size);

  /// Up to `limit` of the regions that have been dropped since the client was told of them.
  std::vector<std::uint64_t> take_retired(std::size_t limit);

 private:
  struct Entry;

  std::shared_ptr<Entry> create(std::size_t bytes, Device device);
  bool retire_one(bool only_host);
  bool reclaim_from_others();
  static Block use(const std::shared_ptr<Entry>& entry);

  const Engine& engine_;
  Directory& directory_;
  std::string client_;
  std::mutex mutex_;
  std::map<std::uint64_t, std::shared_ptr<Entry>> entries_;
  std::vector<std::uint64_t> retired_;
  std::uint64_t next_id_ = 1;
};

}  // namespace pillarize::server
