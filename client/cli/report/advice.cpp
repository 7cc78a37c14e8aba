#include "advice.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <optional>

#include "console.hpp"
#include "pillarize/inspect.hpp"
#include "survey.hpp"

namespace pillarize::cli {
namespace {

/// A view of a few hundred of each cloud's points, evenly spread. A file's rows have no padding.
Frame thinned(Frame frame) {
  constexpr std::size_t wanted = 256;
  for (Cloud& cloud : frame.clouds) {
    // Odd, so as not to fall in step with a sensor's beams.
    const std::size_t stride = cloud.size() / wanted | 1U;
    cloud.width = cloud.size() / stride;
    cloud.height = 1;
    cloud.point_step *= stride;
    cloud.row_step = 0;
  }
  return frame;
}

/// The finite values of one field, sorted.
std::vector<float> sorted_column(const Points& points, std::size_t field) {
  std::vector<float> values = points.column(field);
  std::erase_if(values, [](float value) { return !std::isfinite(value); });
  std::ranges::sort(values);
  return values;
}

float highest(const Points& points, std::size_t field) {
  float top = 0;
  for (std::size_t i = 0; i < points.size(); ++i) {
    if (std::isfinite(points[i][field])) top = std::max(top, points[i][field]);
  }
  return top;
}

std::string out_of_range_remedy(const Settings& settings, const Points& sample) {
  const auto& range = settings.spec.range;
  std::array<double, 3> middle{};
  std::array<double, 3> spread{};
  for (std::size_t axis = 0; axis < 3; ++axis) {
    const std::vector<float> values = sorted_column(sample, axis);
    if (values.empty()) return "check --range against pillarize inspect";
    middle[axis] = values[values.size() / 2];
    spread[axis] = values[values.size() * 9 / 10] - values[values.size() / 10];
  }
  const double extent = std::max(range[3] - range[0], range[4] - range[1]);
  const double width = std::max(spread[0], spread[1]);
  const std::string around = fmt::format("{:.0f},{:.0f},{:.0f}", middle[0], middle[1], middle[2]);
  if (const double away = std::hypot(middle[0], middle[1]); away > extent && away > 2 * width) {
    return settings.reading.transform
               ? "after the transform they lie around " + around +
                     "; check --origin and --transform"
               : "they look like map coordinates: give the sensor's position, as in --origin=" +
                     around;
  }
  if (width > 5 * extent) {
    return fmt::format(
        "they span {:.0f} units, so may not be in metres: --transform can scale them", width);
  }
  if (settings.spec.clip_z && (middle[2] < range[2] || middle[2] >= range[5])) {
    return fmt::format(
        "their z is about {:.3g}, outside {} to {}: shift it with --origin, or change --range",
        middle[2], range[2], range[5]);
  }
  return "they lie around " + around + ": check --range, and that x points forward";
}

std::optional<Advice> nearly_all_dropped(const Settings& settings, const Points& sample,
                                         const Stats& stats) {
  const std::int64_t lost = stats.non_finite + stats.too_close + stats.out_of_range;
  if (stats.points == 0 || lost * 10 < stats.points * 9) return std::nullopt;
  const auto advice = [&](std::int64_t count, std::string_view cause, const std::string& remedy) {
    return Advice{"dropped", fmt::format("{} of the points are {}; {}",
                                         percent(count, stats.points), cause, remedy)};
  };
  if (stats.non_finite * 2 > lost) {
    return advice(stats.non_finite, "NaN or infinite",
                  "the sensor saw little, or the columns are wrong");
  }
  if (stats.too_close * 2 > lost) {
    return advice(stats.too_close, "too close", "lower --min-range or --sweep-min-range");
  }
  return advice(stats.out_of_range, "out of range", out_of_range_remedy(settings, sample));
}

std::optional<Advice> intensity_scale(const Settings& settings, const Frame& frame,
                                      const Points& sample) {
  const ResolvedSpec& spec = settings.spec;
  const std::size_t field = std::ranges::find(spec.fields, "intensity") - spec.fields.begin();
  if (!settings.top_intensity || field == spec.fields.size()) return std::nullopt;
  const double expected = *settings.top_intensity;
  const auto odd = [&](float top) {
    return top > 1.5 * expected || (expected > 1 && top > 0 && top <= 1);
  };
  if (!odd(highest(sample, field))) return std::nullopt;
  float top = 0;
  for_each_chunk(spec, frame, [&](const Points& chunk, std::size_t) {
    top = std::max(top, highest(chunk, field));
  });
  if (!odd(top)) return std::nullopt;
  const std::string finding =
      fmt::format("intensity reaches {:g} where the spec's data set has 0 to {}", top, expected);
  if (spec.scale.contains("intensity")) return Advice{"intensity", finding + "; check --scale"};
  const double full_scale = top <= 1 ? 1 : top <= 255 ? 255 : top <= 65535 ? 65535 : std::ceil(top);
  return Advice{"intensity", fmt::format("{}; try --scale intensity={}{}", finding, expected,
                                         full_scale == 1 ? "" : fmt::format("/{}", full_scale))};
}

std::optional<Advice> missing_returns(const ResolvedSpec& spec, const Points& sample) {
  const bool inside = std::ranges::all_of(
      std::array{0, 1, 2}, [&](int axis) { return index_steps(spec, axis, 0).inside; });
  if (!inside || spec.min_range > 0 || sample.size() < 100) return std::nullopt;
  std::size_t zeros = 0;
  for (std::size_t i = 0; i < sample.size(); ++i) {
    zeros += sample[i][0] == 0 && sample[i][1] == 0 && sample[i][2] == 0 ? 1 : 0;
  }
  if (zeros * 20 < sample.size()) return std::nullopt;
  return Advice{"zeros", fmt::format("about {}% of the points are (0, 0, 0), which many sensors "
                                     "write for no return; --min-range 0.1 drops them",
                                     100 * zeros / sample.size())};
}

}  // namespace

std::vector<Advice> advise(const Settings& settings, const Frame& frame, const Stats& stats) {
  const ResolvedSpec& spec = settings.spec;
  const Points sample(spec, thinned(frame));
  std::vector<Advice> all;
  for (const auto& found :
       {nearly_all_dropped(settings, sample, stats), intensity_scale(settings, frame, sample),
        missing_returns(spec, sample)}) {
    if (found) all.push_back(*found);
  }
  if (stats.over_max_pillars > 0) {
    // In the order of KeepPillars.
    constexpr std::array lost{"last", "farthest", "rearmost"};
    all.push_back(
        {"max_pillars",
         fmt::format("max_pillars is {} and the points fill {}, so the {} were dropped; "
                     "--max-pillars {} keeps them all{}",
                     grouped(spec.max_pillars), grouped(stats.pillars_found),
                     lost[static_cast<std::size_t>(spec.keep_pillars)], stats.pillars_found,
                     spec.keep_pillars == KeepPillars::first
                         ? ", and --keep-pillars nearest the nearest"
                         : "")});
  }
  if (stats.over_max_points > 0) {
    const std::string points = counted(spec.max_points, "point");
    all.push_back({"max_points", fmt::format("full pillars keep {}; --max-points keeps more",
                                             spec.keep_points == KeepPoints::first
                                                 ? "their first " + points + ", as in training"
                                                 : points + " at random")});
  }
  return all;
}

void print_hints(const std::vector<Advice>& all) {
  for (const Advice& advice : all) print_line("  hint: " + advice.text);
}

std::string kept_in_words(const Stats& stats, std::int64_t pillars) {
  return fmt::format("{}, {} kept ({}) in {}", counted(stats.points, "point"), grouped(stats.kept),
                     percent(stats.kept, stats.points), counted(pillars, "pillar"));
}

std::string dropped_in_words(const Stats& stats) {
  std::vector<std::string> causes;
  for (const auto& [count, cause] : {std::pair{stats.non_finite, "not finite"},
                                     {stats.too_close, "too close"},
                                     {stats.out_of_range, "out of range"},
                                     {stats.over_max_pillars, "over max_pillars"},
                                     {stats.over_max_points, "over max_points"}}) {
    if (count > 0) causes.push_back(grouped(count) + " " + cause);
  }
  return causes.empty() ? "dropped: none" : fmt::format("dropped: {}", fmt::join(causes, ", "));
}

}  // namespace pillarize::cli
