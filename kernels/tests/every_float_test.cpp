// All 2^32 bit patterns on every golden axis, through the code that each back end indexes with.

#include "every_float.hpp"

#include <bit>

#include "core/plan.hpp"
#include "cpu/vector.hpp"
#include "support/environment.hpp"
#include "support/golden.hpp"

namespace pillarize::test {
namespace {

std::uint64_t count_wrong_cells_on_cpu(const Grid& grid, std::size_t axis,
                                       std::span<const float> edges) {
  const std::uint32_t shift = std::array{0U, grid.y_shift, grid.z_shift}[axis];
  std::array<float, 4 * cpu::chunk_points> points{};
  cpu::Hits hits{};
  std::uint64_t wrong = 0;
  for (std::uint64_t first = 0; first < 1ULL << 32U; first += cpu::chunk_points) {
    std::uint32_t inside = 0;
    for (std::uint32_t i = 0; i < cpu::chunk_points; ++i) {
      const float value = points[4 * i + axis] =
          std::bit_cast<float>(static_cast<std::uint32_t>(first + i));
      inside += value >= edges.front() && value < edges.back() ? 1 : 0;
    }
    cpu::locate(grid, points.data(), 4, cpu::chunk_points, 0, 0, hits);
    wrong += hits.count != inside ? 1 : 0;
    for (std::uint32_t hit = 0; hit < hits.count; ++hit) {
      const float value = points[4 * hits.point[hit] + axis];
      const std::uint32_t index = hits.cell[0][hit] >> shift;
      wrong +=
          index + 1 < edges.size() && value >= edges[index] && value < edges[index + 1] ? 0 : 1;
    }
  }
  return wrong;
}

class EveryFloat : public testing::TestWithParam<std::size_t> {
 protected:
  const GoldenAxis golden = golden_axes().at(GetParam());
  const std::size_t axis = GetParam() % 3;
  const Grid grid = make_grid(resolve(golden.as_axis(axis)));
};

TEST_P(EveryFloat, OnTheCpu) { EXPECT_EQ(count_wrong_cells_on_cpu(grid, axis, golden.edges), 0); }

TEST_P(EveryFloat, OnTheGpu) {
  SKIP_WITHOUT_GPU();
#if PILLARIZE_CUDA
  EXPECT_EQ(count_wrong_cells_on_gpu(grid, axis, golden.edges), 0);
#endif
}

INSTANTIATE_TEST_SUITE_P(Axis, EveryFloat, testing::Range<std::size_t>(0, 15));

}  // namespace
}  // namespace pillarize::test
