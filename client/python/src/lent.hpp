#pragma once

#include "bindings.hpp"
#include "pillarize/memory.hpp"
#include "pillarize/tensor.hpp"

/// Results in a framework's own memory, which its rules for streams and its accounts then cover.
namespace pillarize::python {

/// Calls `make(count)` for a flat array of that type, which has a `data_ptr()`. It is empty if
/// `make` is None. Its blocks may be made and dropped without the GIL.
Allocator lender(nb::handle make, ScalarType type);

/// A tensor in such a block as (array, shape, strides, offset), in elements. Null for any other.
nb::object as_view(const Tensor& tensor);

}  // namespace pillarize::python
