#include "pillarize/io/scene.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <numbers>
#include <optional>
#include <random>
#include <string>

#include "pillarize/error.hpp"

namespace pillarize::io {
namespace {

constexpr std::size_t max_scene_points = 100'000'000;
constexpr int beams = 64;
constexpr double degree = std::numbers::pi / 180;
/// The sensor is at the origin, on a car's roof. Lengths are in metres.
constexpr double road_z = -1.73;
constexpr double reach = 80;
constexpr double kerb_y = 7.5;

/// The standard's distributions differ between libraries; its engines do not.
class Random {
 public:
  explicit Random(std::uint64_t seed) : engine_(seed) {}
  double between(double low, double high) {
    return low + (high - low) * static_cast<double>(engine_() >> 11U) * 0x1p-53;
  }
  bool chance(double probability) { return between(0, 1) < probability; }

 private:
  std::mt19937_64 engine_;
};

/// An upright box or cylinder. Heights are above the road.
struct Solid {
  double x, y;
  double half_length, half_width;
  double bottom, top;
  double reflectance;
  double heading = 0;
  bool round = false;
  /// How far a ray goes into it on average, as it does into leaves.
  double depth = 0;
};

using Street = std::vector<Solid>;

void add_car(Street& street, Random& random, double x, double y) {
  const double heading = random.between(-0.06, 0.06);
  const double paint = random.between(0.1, 0.7);
  const bool van = random.chance(0.15);
  const double half_length = van ? 2.7 : random.between(1.9, 2.4);
  street.push_back({x, y, half_length, 0.9, 0.25, 0.95, paint, heading});
  street.push_back(
      {x - 0.3, y, half_length - (van ? 0.4 : 1), 0.8, 0.95, van ? 2.3 : 1.5, 0.08, heading});
}

void add_tree(Street& street, Random& random, double x, double y) {
  const double crown = random.between(1.2, 2.4);
  street.push_back({x, y, 0.18, 0.18, 0, 2.2, 0.3, 0, true});
  street.push_back({x, y, crown, crown, 2, 6, 0.35, 0, true, 1});
}

/// Houses both ways from a crossing street, with gaps between them, and some behind a hedge.
void add_houses(Street& street, Random& random, double side, double crossing_x) {
  for (const double way : {-1, 1}) {
    for (double x = crossing_x + way * 9; std::abs(x) < reach;) {
      const double half = random.between(3.5, 7);
      const double front = random.between(13, 26);
      const double height = random.between(4, 12);
      x += way * half;
      street.push_back({x, side * (front + 5), half, 5, 0, height, random.between(0.2, 0.6)});
      if (front > 19) street.push_back({x, side * 12, half - 1, 0.6, 0, 1, 0.4, 0, false, 0.4});
      x += way * (half + random.between(1, 8));
    }
  }
}

void add_side(Street& street, Random& random, double side, double crossing_x) {
  add_houses(street, random, side, crossing_x);
  for (const double end : {-1, 1}) {
    street.push_back({crossing_x + end * (reach + 6), side * (kerb_y + 2), reach, 2, 0, 0.13, 0.3});
  }
  for (int bay = -12; bay <= 12; ++bay) {
    const double x = bay * 6.5 + random.between(-0.6, 0.6);
    if (std::abs(x - crossing_x) < 9) continue;
    if (random.chance(0.55)) add_car(street, random, x, side * (kerb_y - 1.2));
    if (std::abs(x) > 8 && random.chance(0.12)) add_car(street, random, x, side > 0 ? 3.3 : -0.2);
    if (random.chance(0.3)) add_tree(street, random, x + 2, side * (kerb_y + 1.5));
    if (bay % 4 == 1) street.push_back({x, side * (kerb_y + 0.4), 0.08, 0.08, 0, 7, 0.5, 0, true});
    if (random.chance(0.2)) street.push_back({x, side * 10.4, 0.25, 0.25, 0, 1.8, 0.2, 0, true});
  }
}

/// The stretch of a ray inside something, in metres over the ground.
struct Stretch {
  double enter = 0;
  double leave = reach;

  /// Keeps the part where `start + distance * slope` is between two bounds.
  void clip(double start, double slope, double low, double high) {
    const double a = (low - start) / slope;
    const double b = (high - start) / slope;
    enter = std::max(enter, std::min(a, b));
    leave = std::min(leave, std::max(a, b));
  }
};

/// Where the vertical plane of one azimuth crosses a solid's footprint.
Stretch crossing(const Solid& solid, double dx, double dy) {
  Stretch stretch;
  const double aside = solid.y * dx - solid.x * dy;
  if (std::abs(aside) > solid.half_length + solid.half_width) return {reach, 0};
  if (solid.round) {
    const double half =
        std::sqrt(std::max(0.0, solid.half_width * solid.half_width - aside * aside));
    stretch.clip(-(solid.x * dx + solid.y * dy), 1, -half, half);
    return stretch;
  }
  const double c = std::cos(solid.heading);
  const double s = std::sin(solid.heading);
  stretch.clip(-solid.x * c - solid.y * s, dx * c + dy * s, -solid.half_length, solid.half_length);
  stretch.clip(solid.x * s - solid.y * c, dy * c - dx * s, -solid.half_width, solid.half_width);
  return stretch;
}

using Crossings = std::vector<std::pair<const Solid*, Stretch>>;
using Point = std::array<float, 4>;

std::optional<Point> cast(const Crossings& crossings, double dx, double dy, double slope,
                          Random& random) {
  double distance = slope < 0 ? std::min(reach, road_z / slope) : reach;
  const bool lane_mark = std::abs(distance * dy - 1.6) < 0.1 && std::sin(distance * dx) > 0;
  double reflectance = lane_mark ? 0.75 : 0.22;
  for (auto [solid, stretch] : crossings) {
    stretch.clip(-road_z, slope, solid->bottom, solid->top);
    if (solid->depth > 0) stretch.enter -= solid->depth * std::log(1 - random.between(0, 1));
    if (stretch.enter < stretch.leave && stretch.enter < distance) {
      distance = stretch.enter;
      reflectance = solid->reflectance;
    }
  }
  if (distance >= reach || random.chance(0.02)) return std::nullopt;
  distance += random.between(-0.02, 0.02);
  reflectance += random.between(-0.07, 0.07);
  const auto rounded = [](double value, double parts) {
    return static_cast<float>(std::round(value * parts) / parts);
  };
  return Point{rounded(distance * dx, 1000), rounded(distance * dy, 1000),
               rounded(distance * slope, 1000), rounded(reflectance, 100)};
}

/// Each beam's returns over one turn.
std::array<std::vector<Point>, beams> turn(const Street& street, std::size_t steps,
                                           Random& random) {
  std::array<double, beams> slopes{};
  for (int beam = 0; beam < beams; ++beam) {
    slopes[beam] = std::tan((beam < 32 ? 1.9 - beam / 3.0 : -8.9 - (beam - 32) / 2.0) * degree);
  }
  std::array<std::vector<Point>, beams> rings;
  Crossings crossings;
  for (std::size_t step = 0; step < steps; ++step) {
    const double azimuth = (step + 0.5) * 360 * degree / steps;
    const double dx = std::cos(azimuth);
    const double dy = std::sin(azimuth);
    crossings.clear();
    for (const Solid& solid : street) {
      const Stretch stretch = crossing(solid, dx, dy);
      if (stretch.enter < stretch.leave) crossings.emplace_back(&solid, stretch);
    }
    for (int beam = 0; beam < beams; ++beam) {
      if (const auto point = cast(crossings, dx, dy, slopes[beam], random)) {
        rings[beam].push_back(*point);
      }
    }
  }
  return rings;
}

}  // namespace

std::vector<float> street_scene(const SceneOptions& options) {
  if (options.points > max_scene_points) {
    throw InvalidArgument("a scene has at most " + std::to_string(max_scene_points) + " points");
  }
  Random random(options.seed);
  Street street;
  const double crossing_x = random.between(28, 48);
  for (const double side : {-1, 1}) add_side(street, random, side, crossing_x);

  // Some rays meet nothing, so more are cast than are wanted, and the returns are thinned evenly.
  for (std::size_t steps = options.points / (beams - 7) + 1;; steps += steps / 8 + 1) {
    const auto rings = turn(street, steps, random);
    std::size_t returns = 0;
    for (const auto& ring : rings) returns += ring.size();
    if (returns < options.points) continue;

    std::vector<float> values;
    values.reserve(options.points * 4);
    std::size_t owed = 0;
    for (const auto& ring : rings) {
      for (const Point& point : ring) {
        owed += options.points;
        if (owed < returns) continue;
        owed -= returns;
        values.insert(values.end(), point.begin(), point.end());
      }
    }
    return values;
  }
}

}  // namespace pillarize::io
