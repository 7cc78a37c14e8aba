#include "framework_memory.hpp"

#include <nanobind/stl/vector.h>

namespace pillarize::python {
namespace {

/// The deleter of a block that is a framework's array.
struct ArrayDeleter {
  nb::handle array;

  void operator()(std::byte* /*memory*/) const {
    const nb::gil_scoped_acquire locked;
    array.dec_ref();
  }
};

}  // namespace

Allocator framework_allocator(nb::handle make, ScalarType type) {
  if (make.is_none()) return {};
  return [make, type](std::size_t bytes) {
    const nb::gil_scoped_acquire locked;
    nb::object array = make(bytes / size_of(type));
    auto* start = reinterpret_cast<std::byte*>(nb::cast<std::uintptr_t>(array.attr("data_ptr")()));
    return Block(start, ArrayDeleter{array.release()});
  };
}

nb::object as_framework_view(const Tensor& tensor) {
  const auto* deleter = std::get_deleter<ArrayDeleter>(tensor.owner);
  if (deleter == nullptr) return {};
  std::vector<std::int64_t> strides(tensor.shape.size(), 1);
  for (std::size_t axis = strides.size() - 1; axis > 0; --axis) {
    strides[axis - 1] = strides[axis] * tensor.shape[axis];
  }
  const std::size_t offset =
      static_cast<std::byte*>(tensor.data) - static_cast<const std::byte*>(tensor.owner.get());
  return nb::make_tuple(deleter->array, tensor.shape, strides, offset / size_of(tensor.type));
}

}  // namespace pillarize::python
