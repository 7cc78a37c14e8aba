#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <cstring>
#include <span>

#include "cpu/vector.hpp"

// The cell table, dense or hashed. prefetch() takes a chunk's runs, after which number() is the
// place where a run's cell keeps its pillar plus one, or 0. clear() leaves the table all zero.

namespace pillarize::cpu {

class DenseTable {
 public:
  explicit DenseTable(std::uint32_t* numbers) : numbers_(numbers) {}

  void prefetch(const Hits& hits, const Runs& runs) {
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

/// Open addressing, at most half full. Which slot a cell gets decides nothing in the result.
template <typename Key>
class HashedTable {
 public:
  HashedTable(const Grid& grid, std::span<HashedSlot<Key>> slots) : grid_(grid), slots_(slots) {}

  void prefetch(const Hits& hits, const Runs& runs) {
    const auto& [x, y, z] = hits.cell;
    const Grid grid = grid_;
    const std::span slots = slots_;
    for (std::uint32_t run = 0, count = runs.count; run < count; ++run) {
      const std::uint32_t hit = runs.start[run];
      const Key key = sizeof(Key) == 4 ? x[hit] : grid.key({x[hit], y[hit], z[hit]});
      const std::uint32_t place = grid.home_slot(key, slots.size());
      __builtin_prefetch(&slots[place], 1);
      keys_[run] = key;
      places_[run] = place;
    }
  }

  [[nodiscard]] std::uint64_t key(std::uint32_t run) const { return keys_[run]; }

  std::uint32_t& number(std::uint32_t run) {
    const Key ours = keys_[run] + 1;
    HashedSlot<Key>* slot = &slots_[places_[run]];
    // One test for both an empty slot and our own, since which of them it is is unpredictable.
    while (std::min<Key>(slot->key_plus_one, slot->key_plus_one ^ ours) != 0) [[unlikely]] {
      if (++slot == slots_.data() + slots_.size()) slot = slots_.data();
    }
    slot->key_plus_one = ours;
    return slot->number;
  }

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
