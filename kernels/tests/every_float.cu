#include "every_float.hpp"

namespace pillarize::test {
namespace {

__constant__ float edge_table[2048];
__device__ unsigned long long right_cells;

__global__ void check_all(Grid grid, std::size_t axis, std::uint32_t cells) {
  const std::uint32_t threads = gridDim.x * blockDim.x;
  unsigned long long right = 0;
  for (std::uint64_t bits = blockIdx.x * blockDim.x + threadIdx.x; bits < 1ULL << 32U;
       bits += threads) {
    const float value = __uint_as_float(bits);
    Cell cell{};
    const Point point{axis == 0 ? value : 0, axis == 1 ? value : 0, axis == 2 ? value : 0};
    if (grid.locate(point, false, cell) == Fate::inside) {
      const std::uint32_t index = axis == 0 ? cell.x : axis == 1 ? cell.y : cell.z;
      right += index < cells && value >= edge_table[index] && value < edge_table[index + 1];
    } else {
      right += !(value >= edge_table[0] && value < edge_table[cells]);
    }
  }
  atomicAdd(&right_cells, right);
}

}  // namespace

std::uint64_t count_wrong_cells_on_gpu(const Grid& grid, std::size_t axis,
                                       std::span<const float> edges) {
  // Counting the right ones makes any failure of CUDA a failure of the test.
  unsigned long long right = 0;
  cudaMemcpyToSymbol(right_cells, &right, sizeof right);
  cudaMemcpyToSymbol(edge_table, edges.data(), edges.size_bytes());
  check_all<<<4096, 256>>>(grid, axis, edges.size() - 1);
  cudaMemcpyFromSymbol(&right, right_cells, sizeof right);
  return (1ULL << 32U) - right;
}

}  // namespace pillarize::test
