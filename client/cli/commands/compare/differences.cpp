#include "differences.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>
#include <cstring>
#include <map>
#include <numeric>
#include <set>

#include "pillarize/inspect.hpp"
#include "report/console.hpp"

namespace pillarize::cli {
namespace {

using Row = Pillars::Row;
/// A pillar's values, slot after slot.
using Values = std::vector<double>;

std::string in_words(const CellKey& cell) {
  return fmt::format("cell (z {}, y {}, x {}) of frame {}", cell[1], cell[2], cell[3], cell[0]);
}

/// The sign of a zero and the bits of a NaN make no difference.
double gap(double a, double b) {
  if (a == b || (std::isnan(a) && std::isnan(b))) return 0;
  return std::isnan(a - b) ? HUGE_VAL : std::abs(a - b);
}

/// It stops at the first gap over `limit`.
double widest_gap(std::span<const double> a, std::span<const double> b, double limit = HUGE_VAL) {
  double widest = 0;
  for (std::size_t i = 0; i < a.size() && widest <= limit; ++i) {
    if (a[i] != b[i]) widest = std::max(widest, gap(a[i], b[i]));
  }
  return widest;
}

/// A pillar's values, of so many `points`, or with 0 its whole row.
std::span<const std::byte> bytes_of(const Pillars& side, const Row& row, std::int64_t points) {
  const std::span<const std::byte> all = side.values.bytes();
  const std::size_t point_bytes = side.values.shape.back() * size_of(side.values.type);
  const std::size_t row_bytes = all.size() / side.values.shape.front();
  return all.subspan((side.packed ? row.first_point : row.number) * row_bytes,
                     points > 0 ? points * point_bytes : row_bytes);
}

Values values_of(std::span<const std::byte> bytes, ScalarType type) {
  Values values(bytes.size() / size_of(type));
  load_numbers(bytes.data(), size_of(type), type, values);
  return values;
}

class Comparer {
 public:
  Comparer(const Pillars& ours, const Pillars& theirs, const ResolvedSpec& spec,
           Tolerance tolerance)
      : ours_(ours), theirs_(theirs), spec_(spec), tolerance_(tolerance) {}

  Comparison run() {
    if (has_values() && !shapes_agree()) {
      return {.difference = fmt::format("{} have the shape [{}] in ours and [{}] in the reference",
                                        ours_.are_features ? "features" : "voxels",
                                        fmt::join(ours_.values.shape, ", "),
                                        fmt::join(theirs_.values.shape, ", ")),
              .hint = ours_.are_features ? "check --encoder"
                                         : "check --max-points, --layout and --fields"};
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
    return ours_.values.present() && theirs_.values.present();
  }

  [[nodiscard]] bool either_packed() const { return ours_.packed || theirs_.packed; }

  /// Packed points are compared with padded ones too, if the padded rows can hold them.
  [[nodiscard]] bool shapes_agree() const {
    const std::span ours = ours_.values.shape;
    const std::span theirs = theirs_.values.shape;
    if (!either_packed()) return std::ranges::equal(ours.subspan(1), theirs.subspan(1));
    const auto holds = [&](const Pillars& side) {
      const auto fits = [&](const Row& row) { return row.points <= side.values.shape[1]; };
      return side.packed ||
             (side.values.shape.size() == 3 && std::ranges::all_of(ours_.rows, fits));
    };
    return ours.back() == theirs.back() && holds(ours_) && holds(theirs_);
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
    const std::int64_t points = either_packed() ? *ours.points : 0;
    const auto our_bytes = bytes_of(ours_, ours, points);
    const auto their_bytes = bytes_of(theirs_, theirs, points);
    if (ours_.values.type == theirs_.values.type &&
        std::memcmp(our_bytes.data(), their_bytes.data(), our_bytes.size()) == 0) {
      return;
    }
    const Values a = values_of(our_bytes, ours_.values.type);
    Values b = values_of(their_bytes, theirs_.values.type);
    if (tolerance_.any_order) b = paired(a, b);
    const double widest = widest_gap(a, b);
    if (widest > tolerance_.absolute && tolerance_.any_order && ours.points == spec_.max_points &&
        ++excused_[ours.cell[0]] <= stats_of(ours).over_max_points) {
      ++found_.full_pillars_excused;
      return;
    }
    found_.largest_difference = std::max(found_.largest_difference, widest);
    if (widest > tolerance_.absolute)
      differ(found_.difference.empty() ? place() + first_value(a, b, *ours.points) : "");
  }

  /// `b`, reordered so that each point of `a` is at the same place as its match, if any.
  [[nodiscard]] Values paired(const Values& a, const Values& b) const {
    const std::size_t width = ours_.values.shape.back();
    const auto slot = [&](const Values& all, std::size_t number) {
      return std::span(all).subspan(number * width, width);
    };
    // In reverse, since the earliest usually matches, and erasing the last is cheapest.
    std::vector<std::size_t> unpaired(a.size() / width);
    std::iota(unpaired.rbegin(), unpaired.rend(), 0);
    std::vector<std::size_t> alone;
    Values reordered(b.size());
    const auto take = [&](std::size_t number, std::size_t place) {
      std::ranges::copy(slot(b, unpaired[place]), &reordered[number * width]);
      unpaired.erase(unpaired.begin() + place);
    };
    for (std::size_t number = 0; number < a.size() / width; ++number) {
      std::optional<std::size_t> nearest;
      double least = tolerance_.absolute;
      for (std::size_t place = unpaired.size(); place-- > 0;) {
        const double apart = widest_gap(slot(a, number), slot(b, unpaired[place]), least);
        if (apart > least) continue;
        nearest = place;
        least = apart;
        if (apart == 0) break;
      }
      if (nearest) {
        take(number, *nearest);
      } else {
        alone.push_back(number);
      }
    }
    for (const std::size_t number : alone) take(number, unpaired.size() - 1);
    return reordered;
  }

  [[nodiscard]] std::string first_value(const Values& a, const Values& b,
                                        std::size_t points) const {
    std::size_t i = 0;
    while (gap(a[i], b[i]) <= tolerance_.absolute) ++i;
    const std::string values = fmt::format(
        "is {:.9g} in ours and {:.9g} in the reference, {:.2g} apart", a[i], b[i], gap(a[i], b[i]));
    if (ours_.are_features) return fmt::format(": feature {} {}", i, values);
    const std::size_t slot = i / spec_.channels.size();
    const std::size_t channel = i % spec_.channels.size();
    const std::string where =
        spec_.layout == Layout::mean
            ? ""
            : fmt::format(" of {} {}", slot < points ? "point" : "padding slot", slot);
    return fmt::format(": channel {} ({}){} {}", channel, spec_.channels[channel], where, values);
  }

  const Pillars& ours_;
  const Pillars& theirs_;
  const ResolvedSpec& spec_;
  Tolerance tolerance_;
  Comparison found_;
  /// For each frame. There can be no more of them than points that overflowed.
  std::map<std::int64_t, std::int64_t> excused_;
};

/// How many of our cells are among theirs, with their x and z exchanged or not.
std::size_t shared_cells(const Pillars& ours, const Pillars& theirs, bool exchanged) {
  std::set<CellKey> cells;
  for (Row row : theirs.rows) {
    if (exchanged) std::swap(row.cell[1], row.cell[3]);
    cells.insert(row.cell);
  }
  return std::ranges::count_if(ours.rows, [&](const Row& row) { return cells.contains(row.cell); });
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
  const std::size_t shared = shared_cells(ours, theirs, false);
  const auto nearly_all = [&](std::size_t cells) { return cells * 10 > ours.rows.size() * 9; };
  if (shared > 0 && (shared == ours.rows.size()) != (shared == theirs.rows.size())) {
    return "one side has only some of the other's cells: check --max-pillars, and any cropping in "
           "the loader";
  }
  if (nearly_all(shared)) {
    return agree({HUGE_VAL, tolerance.any_order})
               ? fmt::format("cells and counts agree, so check {}--layout, --scale and --dtype",
                             ours.are_features ? "--encoder, " : "")
               : "most cells agree; pillarize explain shows which points other index arithmetic "
                 "moves";
  }
  if (nearly_all(shared_cells(ours, theirs, true))) {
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
