#pragma once

#include <cstdint>

#include "pillarize/device.hpp"
#include "pillarize/memory.hpp"
#include "pillarize/spec.hpp"
#include "pillarize/tensor.hpp"

namespace pillarize {

/// The bird's-eye canvas: [frames, C, ny, nx], or [frames, ny, nx, C] with `channels_last`.
struct Canvas {
  /// It must have one layer.
  GridSize grid_size{};
  std::int64_t frames = 1;
  bool channels_last = false;
};

/// Puts each row of `features` ([P, C], float32 or float16) in the cell that its row of `coords`
/// ([P, 4] int32) names, and zeros everywhere else. Rows outside the canvas, such as the unused
/// rows of a fixed shape, are skipped. Where rows share a cell, the last one wins.
///
/// Both tensors are on one device, and so is the result, which is pooled unless there is an
/// allocator. On a GPU the work is only queued.
Tensor scatter(const Tensor& features, const Tensor& coords, const Canvas& canvas,
               Stream stream = nullptr, const Allocator& allocator = {});

/// The same, into the caller's tensor of that shape and type. It can be captured in a CUDA graph.
void scatter_async(const Tensor& features, const Tensor& coords, const Canvas& canvas,
                   const Tensor& out, Stream stream = nullptr);

/// The gradient of scatter(): each row of `out` gets the values of its cell in `cells`, a tensor
/// like the canvas. A row that scatter() would skip or overwrite gets zeros.
void gather_async(const Tensor& cells, const Tensor& coords, const Canvas& canvas,
                  const Tensor& out, Stream stream = nullptr);

}  // namespace pillarize
