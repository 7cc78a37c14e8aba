#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "input/settings.hpp"
#include "pillarize/cloud.hpp"
#include "pillarize/result.hpp"

namespace pillarize::cli {

/// Something that looks wrong with a frame, and its likely remedy.
struct Advice {
  /// A fixed word for the kind of trouble.
  std::string_view topic;
  std::string text;
};

/// It reads a sample of the points, so it costs little unless it finds something.
std::vector<Advice> advise(const Settings& settings, const Frame& frame, const Stats& stats);
void print_hints(const std::vector<Advice>& all);

/// "115,384 points, 52,305 kept (45.3%) in 8,235 pillars".
std::string kept_in_words(const Stats& stats, std::int64_t pillars);
/// "dropped: 52,531 out of range, 10,548 over max_points", or "dropped: none".
std::string dropped_in_words(const Stats& stats);

}  // namespace pillarize::cli
