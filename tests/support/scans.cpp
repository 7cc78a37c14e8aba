#include <cmath>
#include <random>

#include "support/reference.hpp"

namespace pillarize::test {

std::vector<float> random_scan(std::size_t points, std::size_t columns, unsigned seed) {
  std::mt19937 random(seed);
  const auto between = [&](float low, float high) {
    return low + (high - low) * static_cast<float>(random() >> 8U) * 0x1p-24F;
  };
  std::vector<float> values;
  values.reserve(points * columns);
  float x = 0;
  float y = 0;
  for (std::size_t i = 0; i < points; ++i) {
    // Short walks, a third of which start in a crowded patch.
    if (random() % 12 == 0) {
      const bool crowded = random() % 3 == 0;
      x = crowded ? between(3, 5) : between(-8, 75);
      y = crowded ? between(-1, 1) : between(-44, 44);
    }
    x += between(-0.02F, 0.06F);
    y += between(-0.04F, 0.04F);
    values.insert(values.end(), {x, y, between(-3.2F, 1.2F)});
    for (std::size_t column = 3; column < columns; ++column) values.push_back(between(0, 1));
  }
  return values;
}

Encoder random_encoder(std::size_t channels, const std::vector<std::size_t>& widths,
                       unsigned seed) {
  std::mt19937 random(seed);
  const auto draw = [&](std::size_t count, float limit) {
    std::vector<float> values(count);
    for (float& value : values) value = limit * (static_cast<float>(random() >> 8U) * 0x1p-23F - 1);
    return values;
  };
  std::vector<Layer> layers;
  for (const std::size_t width : widths) {
    const std::size_t inputs = layers.empty() ? channels : 2 * layers.back().outputs();
    layers.push_back(
        {draw(width * inputs, 2 / std::sqrt(static_cast<float>(inputs))), draw(width, 1)});
  }
  return Encoder(std::move(layers));
}

}  // namespace pillarize::test
