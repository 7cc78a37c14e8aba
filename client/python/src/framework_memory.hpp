#pragma once

#include "bindings.hpp"
#include "pillarize/memory.hpp"
#include "pillarize/tensor.hpp"

/// Results in memory from a framework's own allocator, so that record_stream() and its memory
/// statistics apply to them.
namespace pillarize::python {

/// Allocates by calling `make(count)`, which returns a flat array of `type` with a `data_ptr()`.
/// Returns no allocator if `make` is None. Blocks may be made and dropped without the GIL.
Allocator framework_allocator(nb::handle make, ScalarType type);

/// A tensor in such a block as (array, shape, strides, offset), in elements. Null if it is not.
nb::object as_framework_view(const Tensor& tensor);

}  // namespace pillarize::python
