#pragma once

#include <array>
#include <cstdint>
#include <cstring>
#include <span>
#include <utility>

#include "cpu/vector.hpp"

// The cell table, dense or hashed. find() takes a chunk's runs, after which number() is the place
// where a run's cell keeps its pillar plus one, or 0. clear() leaves the table all zero.

namespace pillarize::cpu {

class DenseTable {
 public:
  explicit DenseTable(std::uint32_t* numbers) : numbers_(numbers) {}

  void find(const Hits& hits, const Runs& runs) {
    for (std::uint32_t run = 0; run < runs.count; ++run) {
      keys_[run] = hits.cell[0][runs.start[run]];
      __builtin_prefetch(numbers_ + keys_[run], 1);
    }
  }

  [[nodiscard]] std::uint64_t key(std::uint32_t run) const { return keys_[run]; }
  std::uint32_t& number(std::uint32_t run) { return numbers_[keys_[run]]; }

  void clear(std::span<const std::uint64_t> keys) {
    for (const std::uint64_t key : keys) numbers_[key] = 0;
  }

 private:
  std::uint32_t* numbers_;
  std::array<std::uint32_t, chunk_points> keys_;
};

template <typename Key>
struct HashedSlot {
  Key key_plus_one;
  std::uint32_t number;
};

/// Open addressing, at most half full.
template <typename Key>
class HashedTable {
 public:
  HashedTable(const Grid& grid, std::span<HashedSlot<Key>> slots) : grid_(grid), slots_(slots) {}

  /// Runs that meet another cell's key try the next slot in a later round, so no branch depends on
  /// a collision. Which slot a cell gets decides nothing in the result.
  void find(const Hits& hits, const Runs& runs) {
    const auto& [x, y, z] = hits.cell;
    HashedSlot<Key>* const slots = slots_.data();
    const std::uint32_t size = slots_.size();
    std::array<std::uint16_t, chunk_points> waiting;
    std::uint32_t count = runs.count;
    for (std::uint32_t run = 0; run < count; ++run) {
      const std::uint32_t hit = runs.start[run];
      keys_[run] = sizeof(Key) == 4 ? x[hit] : grid_.key({x[hit], y[hit], z[hit]});
      places_[run] = grid_.home_slot(keys_[run], size);
      __builtin_prefetch(slots + places_[run], 1);
      waiting[run] = run;
    }
    while (count > 0) {
      const std::span round(waiting.data(), std::exchange(count, 0));
      for (const std::uint32_t run : round) {
        const Key ours = keys_[run] + 1;
        const std::uint32_t place = places_[run];
        const Key before = slots[place].key_plus_one;
        const Key held = before | (ours & -Key{before == 0});
        slots[place].key_plus_one = held;
        const std::uint32_t collided = held != ours ? 1 : 0;
        places_[run] = place + collided == size ? 0 : place + collided;
        waiting[count] = run;
        count += collided;
      }
    }
  }

  [[nodiscard]] std::uint64_t key(std::uint32_t run) const { return keys_[run]; }
  std::uint32_t& number(std::uint32_t run) { return slots_[places_[run]].number; }

  void clear(std::span<const std::uint64_t> /*keys*/) {
    if (!slots_.empty()) std::memset(slots_.data(), 0, slots_.size_bytes());
  }

 private:
  Grid grid_;
  std::span<HashedSlot<Key>> slots_;
  std::array<Key, chunk_points> keys_;
  std::array<std::uint32_t, chunk_points> places_;
};

}  // namespace pillarize::cpu
