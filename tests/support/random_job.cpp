#include "support/random_job.hpp"

#include <rapidcheck.h>

#include <algorithm>
#include <cmath>
#include <cstdlib>
#include <cstring>
#include <limits>
#include <random>

#include "pillarize/spec_keys.hpp"
#include "pillarize/sweeps.hpp"
#include "support/reference.hpp"

namespace pillarize::test {
namespace {

class Dice {
 public:
  explicit Dice(std::uint32_t seed) : engine_(seed) {}

  std::size_t below(std::size_t count) { return engine_() % count; }
  bool one_in(std::size_t count) { return below(count) == 0; }
  double between(double low, double high) { return low + (high - low) * (engine_() * 0x1p-32); }
  template <typename T>
  T pick(std::initializer_list<T> choices) {
    return choices.begin()[below(choices.size())];
  }

 private:
  std::mt19937 engine_;
};

void draw_grid(Dice& dice, Spec& spec) {
  // From one cell, through dense tables, to keys that need more than 32 bits.
  const GridSize cells = dice.pick<GridSize>({{1, 1, 1},
                                              {3, 2, 1},
                                              {16, 16, 4},
                                              {432, 496, 1},
                                              {1024, 1024, 1},
                                              {1440, 1440, 40},
                                              {4000, 4000, 200},
                                              {70'000, 70'000, 300}});
  spec.range.emplace();
  spec.voxel_size.emplace();
  for (std::size_t axis = 0; axis < 3; ++axis) {
    const double size = (*spec.voxel_size)[axis] = dice.pick({0.075, 0.16, 0.25, 0.32, 4.0});
    const double extent = size * static_cast<double>(cells[axis]);
    const double min = (*spec.range)[axis] = dice.pick({0.0, -extent / 2, -3.0});
    (*spec.range)[axis + 3] = min + extent;
  }
}

void draw_output(Dice& dice, bool for_encoder, Spec& spec) {
  if (dice.one_in(5)) {
    std::vector<std::string> names = *spec.fields;
    names.insert(names.end(), {"dm_x", "dm_y", "dm_z", "dc_x", "dc_z", "distance", "dc_distance"});
    spec.channels.emplace(1 + dice.below(14));
    for (std::string& channel : *spec.channels) channel = names[dice.below(names.size())];
  } else {
    spec.layout =
        dice.one_in(4) ? Layout::raw : static_cast<Layout>(dice.below(for_encoder ? 4 : 6));
  }
  spec.max_points = dice.pick({1, 2, 3, 5, 10, 20, 31, 32, 33, 64, 100});
  spec.max_pillars = dice.pick({1, 7, 100, 300, 40'000, 40'000});
  spec.dtype = dice.pick({ScalarType::float32, ScalarType::float16});
  spec.point_map = dice.one_in(2);
  if (spec.layout == Layout::dynamic) return;
  spec.packed = spec.layout != Layout::mean && dice.one_in(4);
  spec.capped = !((for_encoder || *spec.packed || spec.layout == Layout::mean) && dice.one_in(3));
  if (!*spec.capped) return;
  spec.fixed_shape = !*spec.packed && spec.max_pillars < 1000 && dice.one_in(2);
  if (dice.one_in(2)) spec.keep_pillars = dice.pick({KeepPillars::nearest, KeepPillars::front});
  if (dice.one_in(3)) {
    spec.keep_points = KeepPoints::random;
    spec.seed = dice.pick<std::int64_t>({0, 7, 0xFFFFFFFF});
  }
}

Encoding draw_encoding(Dice& dice, const ResolvedSpec& spec) {
  std::vector<std::size_t> widths(dice.pick({1, 1, 2, 2, 3}));
  for (std::size_t& width : widths)
    width = dice.one_in(2) ? dice.pick({1, 16, 32, 32, 64, 64, 96, 256})
                           : 1 + dice.below(dice.pick({40, 256}));
  const auto [nx, ny, nz] = spec.grid_size;
  const bool canvas = nz == 1 && nx * ny * widths.back() < 4'000'000 && !dice.one_in(4);
  return {random_encoder(spec.channels.size(), widths, dice.below(1000)), canvas,
          canvas && dice.one_in(2)};
}

Spec draw_spec(Dice& dice, bool for_encoder) {
  Spec spec{.fields = {{"x", "y", "z"}}, .scale = FieldValues{}, .fill = FieldValues{}};
  draw_grid(dice, spec);
  for (int extra = dice.pick({0, 1, 1, 1, 2, 4, 9}); extra > 0; --extra) {
    const std::string& name = spec.fields->emplace_back("f" + std::to_string(extra));
    if (dice.one_in(6)) (*spec.scale)[name] = dice.pick({1 / 255.0, -3.0, 1e5});
    if (dice.one_in(6)) (*spec.fill)[name] = dice.between(-1, 1);
    if (dice.one_in(10)) spec.tanh = {{name}};
  }
  if (dice.one_in(3)) spec.fields->emplace_back("time_lag");
  draw_output(dice, for_encoder, spec);
  if (dice.one_in(4)) spec.min_range = 0.7;
  if (dice.one_in(4)) spec.sweep_min_range = 1.5;
  if (dice.one_in(8)) spec.shift = {{0.1, 0, -0.3}};
  spec.min_range_after_transform = dice.one_in(4);
  spec.clip_z = !dice.one_in(6);
  return spec;
}

void store(std::byte* at, ScalarType type, double value) {
  const auto put = [&](auto number) { std::memcpy(at, &number, size_of(type)); };
  if (type == ScalarType::float16) return put(to_half(value));
  if (type == ScalarType::float32) return put(static_cast<float>(value));
  if (type == ScalarType::float64) return put(value);
  put(std::abs(value) < 1e18 ? static_cast<std::int64_t>(value) : -1);
}

/// The spec's fields in order as float32 or float16, or shuffled with gaps and of any type.
void draw_layout(Dice& dice, const Spec& spec, bool packed, Cloud& cloud) {
  for (const std::string& name : *spec.fields) {
    const bool optional = name == "time_lag" || spec.fill->contains(name);
    if (!optional || dice.one_in(2)) cloud.fields.push_back({name});
  }
  const bool aligned = packed || dice.one_in(2);
  const bool halves = packed && dice.one_in(4);
  for (std::size_t i = 0; i < cloud.fields.size(); ++i) {
    Field& field = cloud.fields[i];
    if (halves) field.type = ScalarType::float16;
    if (!packed) {
      std::swap(field, cloud.fields[i + dice.below(cloud.fields.size() - i)]);
      if (dice.one_in(2)) field.type = static_cast<ScalarType>(1 + dice.below(11));
      cloud.point_step += dice.below(3);
    }
    while (aligned && cloud.point_step % size_of(field.type) != 0) ++cloud.point_step;
    field.offset = cloud.point_step;
    cloud.point_step += size_of(field.type);
  }
  if (dice.one_in(3)) cloud.point_step += aligned ? 32 - cloud.point_step % 8 : 3;
}

/// Walks about a few crowded spots and the whole grid, with values on and beside cell edges.
void draw_points(Dice& dice, const Spec& spec, const Cloud& cloud, std::byte* bytes) {
  constexpr double infinity = std::numeric_limits<double>::infinity();
  const std::size_t stay = dice.pick<std::size_t>({1, 3, 40});
  const std::size_t crowding = dice.pick<std::size_t>({1, 2, 50});
  std::array<double, 3> cell{};
  for (std::size_t i = 0; i < cloud.size(); ++i) {
    const bool moves = dice.one_in(stay);
    const bool crowded = dice.one_in(crowding);
    std::byte* point =
        bytes + i / cloud.width * cloud.row_step + i % cloud.width * cloud.point_step;
    for (const Field& field : cloud.fields) {
      double value = dice.between(-1, 1) * dice.pick({1.0, 300.0, 1e-6, 1e17});
      if (field.name.size() == 1) {
        const std::size_t axis = field.name[0] - 'x';
        const double min = (*spec.range)[axis];
        const double size = (*spec.voxel_size)[axis];
        const double cells = ((*spec.range)[axis + 3] - min) / size;
        if (moves) cell[axis] = std::floor(dice.between(-0.05, 1.05) * (crowded ? 2 : cells));
        value = min + size * (cell[axis] + (dice.one_in(10) ? 0 : dice.between(0, 1)));
      }
      if (dice.one_in(200))
        value = dice.pick({std::nan(""), infinity, -infinity, -0.0, -1e-42, 1e39});
      store(point + field.offset, field.type, value);
    }
  }
}

Cloud draw_cloud(Dice& dice, const Spec& spec, std::size_t points) {
  Cloud cloud;
  const bool packed = dice.one_in(2);
  draw_layout(dice, spec, packed, cloud);
  cloud.height = dice.pick({1, 1, 1, 3});
  cloud.width =
      dice.one_in(4) ? dice.pick({0, 1, 31, 32, 33}) : dice.below(points + 1) / cloud.height;
  cloud.row_step = cloud.width * cloud.point_step + dice.pick({0, 0, 16, 5});
  const std::size_t shift = packed ? 0 : dice.pick({0, 0, 1});
  const auto bytes = std::make_shared<std::vector<std::byte>>(shift + cloud.height * cloud.row_step,
                                                              std::byte{0xAB});
  draw_points(dice, spec, cloud, bytes->data() + shift);
  if (cloud.width > 0) cloud.data = std::span(*bytes).subspan(shift);
  cloud.owner = bytes;
  if (dice.one_in(3)) cloud.time_lag = dice.between(0, 0.5);
  if (dice.one_in(4)) {
    cloud.transform =
        make_pose({1, 0, 0.0001, dice.between(-0.1, 0.1)}, {dice.between(-1, 1), 0.3, 0});
  }
  return cloud;
}

}  // namespace

std::string Job::describe() const {
  std::string text;
  for (const SpecKey& key : spec_keys()) {
    if (const auto value = key.get(spec)) text += std::string(key.name) + "=" + *value + " ";
  }
  if (encoding) {
    text += "widths=";
    for (const Layer& layer : encoding->encoder.layers())
      text += std::to_string(layer.outputs()) + " ";
    text += encoding->channels_last ? "channels_last " : encoding->canvas ? "canvas " : "";
  }
  for (const Frame& frame : frames) {
    text += "[ ";
    for (const Cloud& cloud : frame.clouds) text += std::to_string(cloud.size()) + " ";
    text += ']';
  }
  return text;
}

Job random_job(std::uint32_t seed, std::size_t points, bool with_encoder) {
  Dice dice(seed);
  Job job{draw_spec(dice, with_encoder), {}};
  if (with_encoder) {
    job.encoding = draw_encoding(dice, resolve(job.spec));
    // Wide layers get few points, as some instruction sets emulate each multiply-add.
    std::size_t weights = 0;
    for (const Layer& layer : job.encoding->encoder.layers()) weights += layer.weights.size();
    points = std::min(points, 3'000'000 / weights);
  }
  job.frames.resize(dice.pick({1, 1, 1, 2, 3, 5}));
  for (Frame& frame : job.frames) {
    frame.clouds.resize(dice.pick({1, 1, 1, 1, 0, 2, 4}));
    for (Cloud& cloud : frame.clouds) cloud = draw_cloud(dice, job.spec, points);
  }
  return job;
}

void for_random_jobs(const std::function<testing::AssertionResult(const Job&)>& property,
                     bool with_encoder) {
  setenv("RC_PARAMS", "seed=1 max_success=200", 0);
  EXPECT_TRUE(rc::check([&] {
    const std::uint32_t seed = *rc::gen::noShrink(rc::gen::inRange(0U, ~0U));
    const Job job = random_job(seed, *rc::gen::inRange(0, 8000), with_encoder);
    if (const auto verdict = property(job); !verdict) {
      RC_FAIL(std::string(verdict.message()) + "\n" + job.describe());
    }
  }));
}

}  // namespace pillarize::test
