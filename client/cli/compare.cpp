#include "compare.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>
#include <list>
#include <map>
#include <numeric>
#include <set>

#include "console.hpp"
#include "numbers.hpp"

namespace pillarize::cli {
namespace {

using Row = Pillars::Row;
using Values = std::vector<double>;

std::string in_words(const CellKey& cell) {
  return fmt::format("cell (z {}, y {}, x {}) of frame {}", cell[1], cell[2], cell[3], cell[0]);
}

/// The sign of a zero and the bits of a NaN make no difference.
double gap(double a, double b) {
  if (a == b || (std::isnan(a) && std::isnan(b))) return 0;
  return std::isnan(a - b) ? HUGE_VAL : std::abs(a - b);
}

/// A pillar's values, slot by slot.
std::vector<Values> slots_of(const Tensor& voxels, const Row& row) {
  std::vector<Values> slots(voxels.shape.size() == 3 ? voxels.shape[1] : 1,
                            Values(voxels.shape.back()));
  const std::size_t size = size_of(voxels.type);
  const std::byte* at = &voxels.bytes()[row.number * slots.size() * voxels.shape.back() * size];
  for (Values& slot : slots) {
    for (double& value : slot) {
      value = load_number(at, voxels.type);
      at += size;
    }
  }
  return slots;
}

double widest_gap(const Values& a, const Values& b) {
  return std::transform_reduce(
      a.begin(), a.end(), b.begin(), 0.0, [](double x, double y) { return std::max(x, y); }, gap);
}

class Comparer {
 public:
  Comparer(const Pillars& ours, const Pillars& theirs, const ResolvedSpec& spec,
           Tolerance tolerance)
      : ours_(ours), theirs_(theirs), spec_(spec), tolerance_(tolerance) {}

  Comparison run() {
    if (has_values() && !std::ranges::equal(std::span(ours_.voxels.shape).subspan(1),
                                            std::span(theirs_.voxels.shape).subspan(1))) {
      return {.difference = fmt::format(
                  "voxels have the shape [{}] in ours and [{}] in the reference",
                  fmt::join(ours_.voxels.shape, ", "), fmt::join(theirs_.voxels.shape, ", ")),
              .hint = "check --max-points, --layout and --fields"};
    }
    if (tolerance_.any_order) {
      compare_by_cell();
    } else {
      compare_by_row();
    }
    return found_;
  }

 private:
  [[nodiscard]] bool has_values() const {
    return ours_.voxels.present() && theirs_.voxels.present();
  }

  [[nodiscard]] Stats stats_of(const Row& row) const {
    const auto frame = static_cast<std::size_t>(row.cell[0]);
    return frame < ours_.stats.size() ? ours_.stats[frame] : Stats{};
  }

  void differ(const std::string& words) {
    if (found_.pillars_differing++ == 0) found_.difference = words;
  }

  void compare_by_row() {
    const std::size_t both = std::min(ours_.rows.size(), theirs_.rows.size());
    for (std::size_t i = 0; i < both; ++i) {
      const Row& ours = ours_.rows[i];
      const Row& theirs = theirs_.rows[i];
      if (ours.cell == theirs.cell) {
        compare_pillar(ours, theirs);
      } else {
        ++found_.pillars_compared;
        differ(fmt::format("pillar {} is {} in ours, and {} in the reference", ours.number,
                           in_words(ours.cell), in_words(theirs.cell)));
      }
    }
    for (std::size_t i = both; i < std::max(ours_.rows.size(), theirs_.rows.size()); ++i) {
      ++found_.pillars_compared;
      differ(fmt::format("ours has {}, and the reference has {}",
                         counted(std::ssize(ours_.rows), "pillar"),
                         grouped(std::ssize(theirs_.rows))));
    }
  }

  void compare_by_cell() {
    std::map<CellKey, const Row*> unmatched;
    std::map<std::int64_t, std::array<std::int64_t, 2>> rows_in_frame;
    for (const Row& row : ours_.rows) ++rows_in_frame[row.cell[0]][0];
    for (const Row& row : theirs_.rows) {
      ++rows_in_frame[row.cell[0]][1];
      if (!unmatched.emplace(row.cell, &row).second)
        differ("the reference has " + in_words(row.cell) + " twice");
    }
    // A side can have only as many cells of its own as the cap dropped, and never all its cells.
    std::map<std::pair<std::int64_t, std::string_view>, std::int64_t> lone_cells;
    const auto alone = [&](const Row& row, std::string_view side) {
      const std::int64_t cap = spec_.max_pillars;
      const std::int64_t dropped = std::min(stats_of(row).pillars_found - cap, cap - 1);
      if (rows_in_frame[row.cell[0]] == std::array{cap, cap} &&
          ++lone_cells[{row.cell[0], side}] <= dropped) {
        ++found_.capped_cells_excused;
      } else {
        ++found_.pillars_compared;
        differ(fmt::format("{} is only in {}", in_words(row.cell), side));
      }
    };
    for (const Row& row : ours_.rows) {
      if (const auto match = unmatched.extract(row.cell)) {
        compare_pillar(row, *match.mapped());
      } else {
        alone(row, "ours");
      }
    }
    for (const auto& [cell, row] : unmatched) alone(*row, "the reference");
  }

  void compare_pillar(const Row& ours, const Row& theirs) {
    ++found_.pillars_compared;
    const auto place = [&] {
      return fmt::format("pillar {}, {}", ours.number, in_words(ours.cell));
    };
    if (theirs.points && theirs.points != ours.points) {
      return differ(fmt::format("{}, has {} in ours and {} in the reference", place(),
                                counted(*ours.points, "point"), grouped(*theirs.points)));
    }
    if (!has_values()) return;
    const std::vector<Values> a = slots_of(ours_.voxels, ours);
    std::vector<Values> b = slots_of(theirs_.voxels, theirs);
    if (tolerance_.any_order) pair_up(a, b);
    double widest = 0;
    for (std::size_t slot = 0; slot < a.size(); ++slot)
      widest = std::max(widest, widest_gap(a[slot], b[slot]));
    if (widest > tolerance_.absolute && tolerance_.any_order && ours.points == spec_.max_points &&
        ++excused_[ours.cell[0]] <= stats_of(ours).over_max_points) {
      ++found_.full_pillars_excused;
      return;
    }
    found_.largest_difference = std::max(found_.largest_difference, widest);
    if (widest > tolerance_.absolute)
      differ(found_.difference.empty() ? place() + first_value(a, b, *ours.points) : "");
  }

  /// Reorders `b` so that each point of `a` faces its like, where it has one.
  void pair_up(const std::vector<Values>& a, std::vector<Values>& b) const {
    std::list<Values> unpaired(std::move_iterator(b.begin()), std::move_iterator(b.end()));
    for (std::size_t slot = 0; slot < a.size(); ++slot) {
      b[slot].clear();
      auto nearest = unpaired.end();
      double least = tolerance_.absolute;
      for (auto other = unpaired.begin(); other != unpaired.end(); ++other) {
        if (const double apart = widest_gap(a[slot], *other); apart <= least) {
          nearest = other;
          least = apart;
          if (apart == 0) break;
        }
      }
      if (nearest == unpaired.end()) continue;
      b[slot] = std::move(*nearest);
      unpaired.erase(nearest);
    }
    for (Values& slot : b) {
      if (!slot.empty()) continue;
      slot = std::move(unpaired.front());
      unpaired.pop_front();
    }
  }

  [[nodiscard]] std::string first_value(const std::vector<Values>& a, const std::vector<Values>& b,
                                        std::int64_t points) const {
    for (std::int64_t slot = 0; slot < std::ssize(a); ++slot) {
      for (std::size_t channel = 0; channel < a[slot].size(); ++channel) {
        const double apart = gap(a[slot][channel], b[slot][channel]);
        if (apart <= tolerance_.absolute) continue;
        const std::string where =
            spec_.layout == Layout::mean
                ? ""
                : fmt::format(" of {} {}", slot < points ? "point" : "padding slot", slot);
        return fmt::format(
            ": channel {} ({}){} is {:.9g} in ours and {:.9g} in the reference, {:.2g} apart",
            channel, spec_.channels[channel], where, a[slot][channel], b[slot][channel], apart);
      }
    }
    return "";
  }

  const Pillars& ours_;
  const Pillars& theirs_;
  const ResolvedSpec& spec_;
  Tolerance tolerance_;
  Comparison found_;
  /// By frame. Each takes at least one point that overflowed.
  std::map<std::int64_t, std::int64_t> excused_;
};

/// Whether most of our cells are among theirs, once theirs are rearranged.
template <typename Rearrange>
bool mostly_shared(const Pillars& ours, const Pillars& theirs, const Rearrange& rearrange) {
  std::set<CellKey> cells;
  for (const Row& row : theirs.rows) cells.insert(rearrange(row.cell));
  return std::ranges::count_if(ours.rows,
                               [&](const Row& row) { return cells.contains(row.cell); }) *
             10 >
         std::ssize(ours.rows) * 9;
}

std::string likely_cause(const Pillars& ours, const Pillars& theirs, const ResolvedSpec& spec,
                         Tolerance tolerance) {
  constexpr double rounding = 1e-4;
  const auto agree = [&](Tolerance looser) {
    return Comparer(ours, theirs, spec, looser).run().difference.empty();
  };
  const double loose = std::max(tolerance.absolute, rounding);
  if (agree({loose, tolerance.any_order})) {
    return fmt::format(
        "they agree with --tolerance {:g}: frameworks round derived channels in their own ways",
        rounding);
  }
  if (!tolerance.any_order && agree({loose, true})) {
    return fmt::format(
        "they agree with --any-order{}: the reference sorts, shuffles or races",
        agree({tolerance.absolute, true}) ? "" : fmt::format(" --tolerance {:g}", loose));
  }
  if (mostly_shared(ours, theirs, [](CellKey cell) { return cell; })) {
    return agree({HUGE_VAL, tolerance.any_order})
               ? "cells and counts agree, so check --layout, --scale and --dtype"
               : "most cells agree; pillarize explain shows which points other index arithmetic "
                 "moves";
  }
  if (mostly_shared(ours, theirs,
                    [](CellKey cell) { return CellKey{cell[0], cell[3], cell[2], cell[1]}; })) {
    return "the cells agree with x and z exchanged: check --coords-order";
  }
  return "few cells agree: check the range and voxel size, and any cropping in the loader";
}

}  // namespace

Comparison compare(const Pillars& ours, const Pillars& theirs, const ResolvedSpec& spec,
                   Tolerance tolerance) {
  Comparison found = Comparer(ours, theirs, spec, tolerance).run();
  if (!found.difference.empty() && found.hint.empty())
    found.hint = likely_cause(ours, theirs, spec, tolerance);
  return found;
}

}  // namespace pillarize::cli
