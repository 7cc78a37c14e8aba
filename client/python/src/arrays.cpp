#include "arrays.hpp"

#include <nanobind/ndarray.h>
#include <nanobind/stl/array.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/tuple.h>
#include <nanobind/stl/vector.h>

#include <algorithm>
#include <memory>
#include <string>
#include <tuple>
#include <utility>

#include "pillarize/columns.hpp"
#include "pillarize/error.hpp"
#include "pillarize/io/cloud_file.hpp"
#include "pillarize/io/frame_file.hpp"
#include "pillarize/ros.hpp"
#include "pillarize/text.hpp"

namespace pillarize::python {
namespace {

using Array = nb::ndarray<nb::ro, nb::c_contig>;
using Code = nb::dlpack::dtype_code;

nb::dlpack::dtype dtype_of(ScalarType type) {
  const char kind = name_of(type).front();
  const Code code = kind == 'f' ? Code::Float : kind == 'u' ? Code::UInt : Code::Int;
  return {static_cast<std::uint8_t>(code), static_cast<std::uint8_t>(8 * size_of(type)), 1};
}

ScalarType type_of(const Array& array) {
  for (int number = 1; number <= static_cast<int>(ScalarType::float16); ++number) {
    if (dtype_of(ScalarType(number)) == array.dtype()) return ScalarType(number);
  }
  throw InvalidArgument("arrays must hold integers, float16, float32 or float64");
}

Device device_of(const Array& array) {
  switch (array.device_type()) {
    case nb::device::cpu::value:
    case nb::device::cuda_host::value:
      return Device::cpu();
    case nb::device::cuda::value:
    case nb::device::cuda_managed::value:
      return Device::cuda(array.device_id());
    default:
      throw InvalidArgument("arrays must be on the CPU or on a CUDA GPU");
  }
}

template <typename View>
std::optional<int> gpu_of(const View& view) {
  return view.device.is_cuda() ? std::optional(view.device.index) : std::nullopt;
}

std::span<const std::byte> bytes_of(const Array& array) {
  return {static_cast<const std::byte*>(array.data()), array.nbytes()};
}

Cloud owned_by(const Array& array, Cloud cloud) {
  if (!cloud.owner) cloud.owner = std::make_shared<Array>(array);
  return cloud;
}

Cloud view_columns(const Array& array, const std::vector<std::string>& names) {
  if (array.ndim() != 2) {
    throw InvalidArgument("points must have the shape [N, C], not [" +
                          join(std::span(array.shape_ptr(), array.ndim())) +
                          "]: use reshape(-1, C) for one cloud, and a list for a batch");
  }
  const std::vector<std::string> unnamed(array.shape(1));
  Cloud cloud = Cloud::packed(bytes_of(array), type_of(array), unnamed, device_of(array));
  name_columns(cloud, names);
  return owned_by(array, std::move(cloud));
}

/// `data` has a row of bytes for each point.
Cloud view_records(
    const Array& data,
    const std::vector<std::tuple<std::string, std::uint32_t, std::uint8_t>>& fields) {
  Cloud cloud{.data = bytes_of(data), .width = data.shape(0), .point_step = data.shape(1)};
  for (const auto& [name, offset, type] : fields) {
    cloud.fields.push_back({name, offset, static_cast<ScalarType>(type)});
  }
  return owned_by(data, std::move(cloud));
}

/// A Python PointCloud2's attributes, as the members that from_point_cloud2() reads.
struct PointCloud2 {
  struct PointField {
    std::string name;
    std::uint32_t offset, datatype, count;
  };
  std::span<const std::byte> data;
  std::size_t width, height, point_step, row_step;
  bool is_bigendian;
  std::vector<PointField> fields{};
};

Cloud view_message(nb::handle message, const Array& data) {
  const auto number = [](nb::handle object, const char* name) {
    std::uint32_t value = 0;
    if (nb::try_cast(object.attr(name), value)) return value;
    throw InvalidArgument(std::string("the PointCloud2's ") + name + " is not a uint32");
  };
  PointCloud2 members{bytes_of(data),
                      number(message, "width"),
                      number(message, "height"),
                      number(message, "point_step"),
                      number(message, "row_step"),
                      static_cast<bool>(nb::bool_(message.attr("is_bigendian")))};
  if (members.is_bigendian && device_of(data).is_cuda()) {
    throw InvalidArgument("a big-endian cloud cannot be read on a GPU");
  }
  if (device_of(data).is_cuda() && members.width > 0 && members.height > 0) {
    // A GPU's buffer is allocated once, for the largest scan, so its size says nothing.
    const std::size_t row = members.width * members.point_step;
    const std::size_t used = (members.height - 1) * std::max(members.row_step, row) + row;
    members.data = members.data.first(std::min(members.data.size(), used));
  }
  for (const nb::handle field : message.attr("fields")) {
    members.fields.push_back({nb::str(field.attr("name")).c_str(), number(field, "offset"),
                              number(field, "datatype"),
                              nb::hasattr(field, "count") ? number(field, "count") : 1});
  }
  Cloud cloud = from_point_cloud2(members);
  cloud.device = device_of(data);
  return owned_by(data, std::move(cloud));
}

void place(Cloud& cloud, const std::optional<std::vector<double>>& transform, double time_lag) {
  if (transform) cloud.transform = io::to_transform(*transform);
  cloud.time_lag = time_lag;
}

Tensor view_tensor(const Array& array) {
  return {.data = const_cast<void*>(array.data()),
          .type = type_of(array),
          .shape = {array.shape_ptr(), array.shape_ptr() + array.ndim()},
          .device = device_of(array),
          .owner = std::make_shared<Array>(array)};
}

/// Keeps a tensor's memory for as long as Python uses it.
struct TensorMemory {
  nb::object stream;
  std::shared_ptr<const void> owner;
  Device device;
  bool synchronize_first;
  int depth = fork_depth();
};

void release_memory(void* pointer) noexcept {
  auto* memory = static_cast<TensorMemory*>(pointer);
  // After a fork the pool's lock may be held by a thread that is gone, so the memory is left alone.
  if (memory->depth != fork_depth()) return;
  if (memory->device.is_cuda()) {
    // Freeing may block: a result in a server's GPU memory synchronizes as well.
    const ReleaseGil released;
    try {
      if (memory->synchronize_first) synchronize(memory->device);
    } catch (const Error&) {
      return;  // The GPU may still be reading the memory. The next call reports the fault.
    }
    memory->owner.reset();
  }
  delete memory;
}

nb::capsule keep_alive(const Tensor& tensor, const Recipient& recipient) {
  return {new TensorMemory{nb::borrow(recipient.stream_object), tensor.owner, tensor.device,
                           recipient.handover == Handover::unordered},
          release_memory};
}

/// The deleter of a block that is a framework's array.
struct ArrayDeleter {
  nb::handle array;

  void operator()(std::byte* /*memory*/) const {
    with_gil([this] { array.dec_ref(); });
  }
};

/// A tensor inside a framework's array, as (array, shape, strides, offset) in elements.
nb::object as_framework_view(const Tensor& tensor, nb::handle array) {
  std::vector<std::int64_t> strides(tensor.shape.size(), 1);
  for (std::size_t axis = strides.size() - 1; axis > 0; --axis) {
    strides[axis - 1] = strides[axis] * tensor.shape[axis];
  }
  const std::size_t offset =
      static_cast<std::byte*>(tensor.data) - static_cast<const std::byte*>(tensor.owner.get());
  return nb::make_tuple(array, tensor.shape, strides, offset / size_of(tensor.type));
}

template <typename... Framework>
nb::object hand_over(const Tensor& tensor, nb::handle owner) {
  const int device = tensor.device.is_cuda() ? nb::device::cuda::value : nb::device::cpu::value;
  return nb::ndarray<Framework...>(tensor.data, tensor.shape.size(),
                                   reinterpret_cast<const std::size_t*>(tensor.shape.data()), owner,
                                   nullptr, dtype_of(tensor.type), device, tensor.device.index)
      .cast();
}

}  // namespace

Result to_result(const Tensors& tensors, const Counts& counts, const GridSize& grid_size) {
  Result result{.grid_size = grid_size};
  for (std::size_t i = 0; i < tensors.size(); ++i) {
    if (tensors[i]) result.*result_tensors[i].second = *tensors[i];
  }
  for (const auto& frame : counts) {
    Stats& stats = result.stats.emplace_back();
    for (std::size_t i = 0; i < frame.size(); ++i) stats.*stats_members[i].second = frame[i];
  }
  return result;
}

void name_columns(Cloud& cloud, const std::vector<std::string>& names) {
  std::vector<Field>& fields = cloud.fields;
  if (names.empty() || fields.empty() || !is_unnamed(fields)) return;
  if (names.size() != fields.size()) {
    throw InvalidArgument("columns has " + std::to_string(names.size()) + " names, but there are " +
                          std::to_string(fields.size()) + " columns");
  }
  for (std::size_t i = 0; i < names.size(); ++i) fields[i].name = names[i];
}

std::vector<Frame> to_frames(CloudLists batch) {
  return {std::make_move_iterator(batch.begin()), std::make_move_iterator(batch.end())};
}

Allocator framework_allocator(nb::handle make, ScalarType type) {
  if (make.is_none()) return {};
  return [make, type](std::size_t bytes) {
    return with_gil([&] {
      nb::object array = make(bytes / size_of(type));
      auto* start =
          reinterpret_cast<std::byte*>(nb::cast<std::uintptr_t>(array.attr("data_ptr")()));
      return Block(start, ArrayDeleter{array.release()});
    });
  };
}

nb::object to_python(const Tensor& tensor, const Recipient& recipient) {
  if (!tensor.present()) return nb::none();
  if (const auto* deleter = std::get_deleter<ArrayDeleter>(tensor.owner)) {
    return as_framework_view(tensor, deleter->array);
  }
  const nb::capsule owner = keep_alive(tensor, recipient);
  return recipient.handover == Handover::capsule ? hand_over<>(tensor, owner)
                                                 : hand_over<nb::array_api>(tensor, owner);
}

nb::tuple to_python(const Result& result, const Recipient& recipient) {
  nb::list tensors;
  for (const auto& [name, tensor] : result_tensors) {
    tensors.append(to_python(result.*tensor, recipient));
  }
  Counts counts(result.stats.size());
  for (std::size_t frame = 0; frame < counts.size(); ++frame) {
    std::ranges::transform(stats_members, counts[frame].begin(),
                           [&](const auto& member) { return result.stats[frame].*member.second; });
  }
  return nb::make_tuple(tensors, counts);
}

void bind_arrays(nb::module_& module) {
  nb::enum_<Handover>(module, "Handover")
      .value("object", Handover::object)
      .value("capsule", Handover::capsule)
      .value("unordered", Handover::unordered);
  nb::class_<Cloud>(module, "Cloud")
      .def_prop_ro("gpu", gpu_of<Cloud>)
      .def("rename",
           [](Cloud& self, const std::vector<std::string>& names) {
             std::string doubt;
             io::rename_fields(self.fields, names, [&](const std::string& text) { doubt = text; });
             return doubt;
           })
      .def("place", place, nb::arg("transform").none(), nb::arg("time_lag"));
  nb::class_<Tensor>(module, "Tensor")
      .def_prop_ro("gpu", gpu_of<Tensor>)
      .def_prop_ro("dtype", [](const Tensor& self) { return std::string(name_of(self.type)); });
  module.def("view_tensor", view_tensor);
  module.def("view_columns", view_columns);
  module.def("view_records", view_records);
  module.def("view_message", view_message);
}

}  // namespace pillarize::python
