#include "cpu/vector.hpp"

#include <algorithm>
#include <bit>
#include <cstring>
#include <numeric>

#include "core/channels.hpp"
#include "core/overflow.hpp"

// Highway includes this file once for each instruction set.
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/vector.cpp"
#include <hwy/cache_control.h>
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace pillarize::cpu::HWY_NAMESPACE {  // NOLINT(readability-identifier-naming)

namespace hn = hwy::HWY_NAMESPACE;

using FloatTag = hn::CappedTag<float, max_lanes>;
using IntTag = hn::RebindToSigned<FloatTag>;
using Floats = hn::Vec<FloatTag>;
using Ints = hn::Vec<IntTag>;
using Mask = hn::Mask<FloatTag>;

HWY_INLINE Mask both(Mask a, Mask b) { return hn::And(a, b); }

#include "core/index_formula.inl"

struct WideAxis {
  Floats min, size, cells;
};

HWY_INLINE WideAxis widen(const Axis& axis) {
  const FloatTag d;
  return {hn::Set(d, axis.min), hn::Set(d, axis.size), hn::Set(d, axis.cells)};
}

/// A bit for each true lane.
HWY_INLINE std::uint32_t bits_of(Mask mask) {
  std::array<std::uint8_t, 8> bytes{};
  hn::StoreMaskBits(FloatTag(), mask, bytes.data());
  return bytes[0] | bytes[1] << 8U;
}

/// Moves the chosen lanes to the front. Without AVX-512, Highway 1.0.3's own Compress copies its
/// look-up table to the stack at every call.
HWY_INLINE Ints compress(Ints values, Mask chosen) {
  const IntTag d;
#if HWY_TARGET <= HWY_AVX3
  return hn::Compress(values, hn::RebindMask(d, chosen));
#else
  static constexpr auto set_bits = [] {
    std::array<std::array<std::int32_t, hn::MaxLanes(IntTag())>, 1U << hn::MaxLanes(IntTag())>
        rows{};
    for (std::uint32_t mask = 0; mask < rows.size(); ++mask) {
      for (std::uint32_t rest = mask, i = 0; rest != 0; rest &= rest - 1)
        rows[mask][i++] = std::countr_zero(rest);
    }
    return rows;
  }();
  return hn::TableLookupLanes(values, hn::SetTableIndices(d, set_bits[bits_of(chosen)].data()));
#endif
}

/// Stores the chosen lanes side by side, and garbage after them.
HWY_INLINE void append(Ints values, Mask chosen, std::uint32_t* to) {
  hn::StoreU(compress(values, chosen), IntTag(), reinterpret_cast<std::int32_t*>(to));
}

#if HWY_TARGET == HWY_SCALAR
HWY_INLINE void load_xyz(const float* points, std::size_t /*pitch*/, Floats& x, Floats& y,
                         Floats& z) {
  hn::LoadInterleaved3(FloatTag(), points, x, y, z);
}
#else
/// The first four floats of every fourth point.
template <typename Tag>
HWY_INLINE hn::Vec<Tag> load_every_fourth(Tag d, const float* points, std::size_t pitch) {
  if constexpr (hn::MaxLanes(Tag()) == 4) {
    return hn::LoadU(d, points);
  } else {
    const hn::Half<Tag> half;
    return hn::Combine(d, load_every_fourth(half, points + hn::Lanes(half) * pitch, pitch),
                       load_every_fourth(half, points, pitch));
  }
}

/// Loads a point for each lane, by transposing each group of four.
HWY_INLINE void load_xyz(const float* points, std::size_t pitch, Floats& x, Floats& y, Floats& z) {
  const FloatTag d;
  const auto row = [=](std::size_t i)
                       HWY_ATTR { return load_every_fourth(d, points + i * pitch, pitch); };
  const Floats xy_even = hn::InterleaveLower(d, row(0), row(2));
  const Floats xy_odd = hn::InterleaveLower(d, row(1), row(3));
  x = hn::InterleaveLower(d, xy_even, xy_odd);
  y = hn::InterleaveUpper(d, xy_even, xy_odd);
  z = hn::InterleaveLower(d, hn::InterleaveUpper(d, row(0), row(2)),
                          hn::InterleaveUpper(d, row(1), row(3)));
}
#endif

/// The bits of a float without its sign, which are ordered as the magnitudes are.
HWY_INLINE Ints magnitude(Floats values) { return hn::BitCast(IntTag(), hn::Abs(values)); }

/// The whole part of values below 2^23, in fewer steps than Highway's saturating conversion.
HWY_INLINE Ints small_floor(Floats values) {
  const Floats unit_spacing = hn::Set(FloatTag(), 0x1p23F);
  return hn::BitCast(IntTag(), hn::Xor(hn::Floor(values) + unit_spacing, unit_spacing));
}

template <bool narrow_keys>
HWY_INLINE void locate_as(const Grid grid, const float* points, std::size_t pitch,
                          std::uint32_t count, std::uint32_t first, float min_range, Hits& hits) {
  const FloatTag d;
  const IntTag di;
  const Floats zero = hn::Zero(d);
  const Ints infinity = magnitude(hn::Set(d, INFINITY));
  const Ints close = magnitude(hn::Set(d, min_range));
  const WideAxis ax = widen(grid.x);
  const WideAxis ay = widen(grid.y);
  const WideAxis az = widen(grid.z);
  const Ints end = hn::Set(di, first + count);
  Ints numbers = hn::Iota(di, first);
  std::size_t found = 0;
  std::size_t finite_points = 0;
  std::size_t usable_points = 0;

  for (std::uint32_t i = 0; i < count; i += hn::Lanes(d), points += hn::Lanes(d) * pitch) {
    // The processor's own prefetching stops while the other steps work on this chunk.
    for (std::size_t lane = 0; lane < hn::Lanes(d); lane += 3)
      __builtin_prefetch(points + (chunk_points + lane) * pitch);
    Floats x, y, z;
    load_xyz(points, pitch, x, y, z);
    const Floats qx = quotient(x, ax.min, ax.size);
    const Floats qy = quotient(y, ay.min, ay.size);
    const Floats qz = grid.clip_z ? quotient(z, az.min, az.size) : zero;

    const Ints across = hn::Max(magnitude(x), magnitude(y));
    const Mask finite =
        hn::RebindMask(d, hn::And(numbers < end, hn::Max(across, magnitude(z)) < infinity));
    const Mask usable = hn::AndNot(hn::RebindMask(d, across < close), finite);
    const Mask inside = both(both(usable, within(qx, zero, ax.cells)),
                             both(within(qy, zero, ay.cells), within(qz, zero, az.cells)));
    finite_points += hn::CountTrue(d, finite);
    usable_points += hn::CountTrue(d, usable);

    append(numbers, inside, &hits.point[found]);
    if constexpr (narrow_keys) {
      append(small_floor(qx) | hn::ShiftLeftSame(small_floor(qy), grid.y_shift) |
                 hn::ShiftLeftSame(small_floor(qz), grid.z_shift),
             inside, &hits.cell[0][found]);
    } else {
      append(hn::ConvertTo(di, hn::IfThenElseZero(inside, qx)), inside, &hits.cell[0][found]);
      append(hn::ConvertTo(di, hn::IfThenElseZero(inside, qy)), inside, &hits.cell[1][found]);
      append(hn::ConvertTo(di, hn::IfThenElseZero(inside, qz)), inside, &hits.cell[2][found]);
    }
    found += hn::CountTrue(d, inside);
    numbers = numbers + hn::Set(di, hn::Lanes(d));
  }
  hits.count = found;
  hits.non_finite = count - finite_points;
  hits.too_close = finite_points - usable_points;
}

void locate_lanes(const Grid& grid, const float* points, std::size_t pitch, std::uint32_t count,
                  std::uint32_t first, float min_range, Hits& hits) {
  if (has_narrow_keys(grid)) {
    locate_as<true>(grid, points, pitch, count, first, min_range, hits);
  } else {
    locate_as<false>(grid, points, pitch, count, first, min_range, hits);
  }
}

HWY_INLINE Ints load(const std::uint32_t* from) {
  return hn::LoadU(IntTag(), reinterpret_cast<const std::int32_t*>(from));
}

void find_runs_lanes(const Grid& grid, const Hits& hits, Runs& runs) {
  const FloatTag d;
  const IntTag di;
  const std::size_t columns = has_narrow_keys(grid) ? 1 : 3;
  const Ints lanes = hn::Iota(di, 0);
  const auto lane_before = hn::IndicesFromVec(di, hn::Max(lanes - hn::Set(di, 1), hn::Zero(di)));
  const std::uint32_t count = hits.count;
  std::size_t found = 0;
  for (std::uint32_t i = 0; i < count; i += hn::Lanes(d)) {
    auto differs = lanes == hn::Zero(di);
    for (std::size_t column = 0; column < columns; ++column) {
      const Ints cells = load(&hits.cell[column][i]);
      differs = hn::Or(differs, cells != hn::TableLookupLanes(cells, lane_before));
    }
    const Ints numbers = lanes + hn::Set(di, i);
    const Mask starts = hn::RebindMask(d, hn::And(differs, numbers < hn::Set(di, count)));
    append(numbers, starts, &runs.start[found]);
    found += hn::CountTrue(d, starts);
    runs.start_bits[i / hn::Lanes(d)] = bits_of(starts);
  }
  runs.start[found] = count;
  runs.count = found;
}

void place_runs_lanes(Caps caps, const Hits& hits, const Runs& runs, Hits::Column& pillars,
                      Placements& placements) {
  const IntTag di;
  const hn::RebindToUnsigned<IntTag> du;
  const Ints lanes = hn::Iota(di, 0);
  const Ints one = hn::Set(di, 1);
  const Ints lanes_so_far = (hn::Set(di, 2) << lanes) - one;
  const Ints max_points = hn::Set(di, caps.points);
  const Ints max_pillars = hn::Set(di, caps.pillars);
  const std::uint32_t count = hits.count;
  std::size_t run = 0;
  const Placements to = placements;
  std::size_t kept = to.size;
  for (std::uint32_t i = 0; i < count; i += hn::Lanes(di)) {
    // A hit's run is the last one that starts at or before its lane.
    const std::uint32_t bits = runs.start_bits[i / hn::Lanes(di)];
    const auto started = hn::PopulationCount(hn::BitCast(du, hn::Set(di, bits) & lanes_so_far));
    const auto run_of = hn::IndicesFromVec(di, hn::BitCast(di, started) - one);
    const Ints numbers = lanes + hn::Set(di, i);
    const Ints pillar = hn::TableLookupLanes(load(&runs.pillar[run]), run_of);
    const Ints slot =
        numbers + hn::TableLookupLanes(load(&runs.slot[run]) - load(&runs.start[run]), run_of);
    run += std::popcount(bits);

    const Mask keep = hn::RebindMask(
        FloatTag(),
        hn::And(numbers < hn::Set(di, count), hn::And(slot < max_points, pillar < max_pillars)));
    hn::StoreU(pillar, di, reinterpret_cast<std::int32_t*>(&pillars[i]));
    append(load(&hits.point[i]), keep, to.points + kept);
    append(pillar, keep, to.pillars + kept);
    append(slot, keep, to.slots + kept);
    kept += hn::CountTrue(FloatTag(), keep);
  }
  placements.size = kept;
}

std::uint32_t greatest_lanes(std::span<const std::uint32_t> values) {
  const IntTag di;
  Ints so_far = hn::Zero(di);
  std::size_t i = 0;
  for (; i + hn::Lanes(di) <= values.size(); i += hn::Lanes(di))
    so_far = hn::Max(so_far, load(&values[i]));
  std::uint32_t greatest = hn::GetLane(hn::MaxOfLanes(di, so_far));
  for (; i < values.size(); ++i) greatest = std::max(greatest, values[i]);
  return greatest;
}

void find_point_costs_lanes(const std::uint32_t* __restrict points, std::size_t count,
                            std::uint32_t seed, std::uint32_t* __restrict costs) {
  // The compiler vectorises the inner loop, since it knows its length.
  for (std::size_t first = 0; first < count; first += max_lanes) {
    for (std::size_t i = 0; i < max_lanes; ++i)
      costs[first + i] = point_cost(points[first + i], seed);
  }
}

std::uint32_t find_cutoff_lanes(std::span<const std::uint32_t> costs, std::size_t count) {
  const hn::RebindToUnsigned<IntTag> du;
  std::uint32_t low = 0;
  std::uint32_t high = ~0U;
  while (low < high) {
    const std::uint32_t middle = std::midpoint(low, high);
    const auto is_over = [&](std::size_t i) HWY_ATTR {
      return hn::LoadU(du, costs.data() + i) > hn::Set(du, middle);
    };
    std::size_t admitted = costs.size();
    std::size_t i = 0;
    for (; i + hn::Lanes(du) < costs.size(); i += hn::Lanes(du))
      admitted -= hn::CountTrue(du, is_over(i));
    admitted -= hn::CountTrue(du, hn::And(is_over(i), hn::FirstN(du, costs.size() - i)));
    if (admitted == count) return middle;
    low = admitted < count ? middle + 1 : low;
    high = admitted < count ? high : middle;
  }
  return low;
}

using HalfTag = hn::Rebind<std::uint16_t, IntTag>;

#if HWY_TARGET <= HWY_AVX2
HWY_INLINE hn::Vec<HalfTag> halves_of(Floats values) {
  const FloatTag d;
  const Floats clipped = hn::Min(hn::Max(values, hn::Set(d, -half_max)), hn::Set(d, half_max));
  const Floats nan = hn::BitCast(d, hn::Set(IntTag(), 0x7FFFFFFF));
  const hn::Rebind<hwy::float16_t, FloatTag> dh;
  return hn::BitCast(HalfTag(), hn::DemoteTo(dh, hn::IfThenElse(hn::IsNaN(values), nan, clipped)));
}
#else
/// Highway's own conversion truncates on instruction sets that have none in hardware.
HWY_INLINE hn::Vec<HalfTag> halves_of(Floats values) {
  const FloatTag d;
  const IntTag di;
  const auto ints = [=](float value) HWY_ATTR { return magnitude(hn::Set(d, value)); };
  const Ints clipped = hn::Min(magnitude(values), ints(half_max));
  // Changes the exponent's bias and drops 13 bits, rounding to nearest even.
  const Ints odd = hn::ShiftRight<13>(clipped) & hn::Set(di, 1);
  const Ints normal = hn::ShiftRight<13>(clipped + hn::Set(di, 0xFFF - (112 << 23)) + odd);
  // Floats near 0.5 are as far apart as subnormal halves, so the addition does the rounding.
  const Ints subnormal = hn::BitCast(di, hn::BitCast(d, clipped) + hn::Set(d, 0.5F)) - ints(0.5F);
  const Ints sign = hn::ShiftRight<16>(hn::BitCast(di, values)) & hn::Set(di, 0x8000);
  const Ints half = hn::IfThenElse(clipped < ints(0x1p-14F), subnormal, normal) | sign;
  return hn::DemoteTo(
      HalfTag(), hn::IfThenElse(magnitude(values) > ints(INFINITY), hn::Set(di, half_nan), half));
}
#endif

void to_half_lanes(const float* values, std::size_t count, std::uint16_t* halves) {
  const FloatTag d;
  for (std::size_t i = 0; i < count; i += hn::Lanes(d))
    hn::StoreU(halves_of(hn::LoadU(d, values + i)), HalfTag(), halves + i);
}

void copy_past_cache_lanes(std::span<const std::byte> from, std::byte* to) {
  const FloatTag d;
  constexpr std::size_t line = 64;
  const std::size_t start = std::min(-reinterpret_cast<std::uintptr_t>(to) % line, from.size());
  const std::size_t end = start + (from.size() - start) / line * line;
  std::memcpy(to, from.data(), start);
  for (std::size_t at = start; at < end; at += hn::Lanes(d) * sizeof(float)) {
    hn::Stream(hn::LoadU(d, reinterpret_cast<const float*>(&from[at])), d,
               reinterpret_cast<float*>(to + at));
  }
  std::memcpy(to + end, from.data() + end, from.size() - end);
  hwy::FlushStream();
}

const char* target_name() { return hwy::TargetName(HWY_TARGET); }

}  // namespace pillarize::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace pillarize::cpu {

// NOLINTBEGIN(readability-identifier-naming)
HWY_EXPORT(locate_lanes);
HWY_EXPORT(find_runs_lanes);
HWY_EXPORT(place_runs_lanes);
HWY_EXPORT(greatest_lanes);
HWY_EXPORT(find_point_costs_lanes);
HWY_EXPORT(find_cutoff_lanes);
HWY_EXPORT(to_half_lanes);
HWY_EXPORT(copy_past_cache_lanes);
HWY_EXPORT(target_name);
// NOLINTEND(readability-identifier-naming)

void locate(const Grid& grid, const float* points, std::size_t pitch, std::uint32_t count,
            std::uint32_t first, float min_range, Hits& hits) {
  HWY_DYNAMIC_DISPATCH(locate_lanes)(grid, points, pitch, count, first, min_range, hits);
}

void find_runs(const Grid& grid, const Hits& hits, Runs& runs) {
  HWY_DYNAMIC_DISPATCH(find_runs_lanes)(grid, hits, runs);
}

void place_runs(Caps caps, const Hits& hits, const Runs& runs, Hits::Column& pillars,
                Placements& placements) {
  HWY_DYNAMIC_DISPATCH(place_runs_lanes)(caps, hits, runs, pillars, placements);
}

std::uint32_t greatest(std::span<const std::uint32_t> values) {
  return HWY_DYNAMIC_DISPATCH(greatest_lanes)(values);
}

void find_point_costs(const std::uint32_t* points, std::size_t count, std::uint32_t seed,
                      std::uint32_t* costs) {
  HWY_DYNAMIC_DISPATCH(find_point_costs_lanes)(points, count, seed, costs);
}

std::uint32_t find_cutoff(std::span<const std::uint32_t> costs, std::size_t count) {
  return HWY_DYNAMIC_DISPATCH(find_cutoff_lanes)(costs, count);
}

void to_half(const float* values, std::size_t count, std::uint16_t* halves) {
  HWY_DYNAMIC_DISPATCH(to_half_lanes)(values, count, halves);
}

void copy_past_cache(std::span<const std::byte> from, std::byte* to) {
  HWY_DYNAMIC_DISPATCH(copy_past_cache_lanes)(from, to);
}

std::string_view instruction_set() {
  const std::string_view name = HWY_DYNAMIC_DISPATCH(target_name)();
  return name.starts_with("AVX3") ? "AVX-512" : name;
}

}  // namespace pillarize::cpu
#endif
