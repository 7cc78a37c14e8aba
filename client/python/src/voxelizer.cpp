#include "pillarize/voxelizer.hpp"

#include <nanobind/stl/array.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/vector.h>

#include <ranges>

#include "arrays.hpp"
#include "pillarize/compact.hpp"
#include "pillarize/outline.hpp"
#include "pillarize/scatter.hpp"

namespace pillarize::python {
namespace {

nb::tuple voxelize(Voxelizer& voxelizer, CloudLists batch, nb::handle stream, Handover handover,
                   nb::handle make_voxels, nb::handle make_indices, bool compact) {
  const std::vector<Frame> frames = to_frames(std::move(batch));
  const Recipient recipient{handover, stream};
  const CallOptions options{.stream = recipient.stream(),
                            .allocator = framework_allocator(make_voxels, voxelizer.spec().dtype),
                            .index_allocator = framework_allocator(make_indices, ScalarType::int32),
                            .compact = compact};
  return to_python(without_gil([&] { return voxelizer(frames, options); }), recipient);
}

/// `tensors` are only the bytes of a compact result's.
nb::tuple expand_result(const Spec& stated, const Tensors& tensors, const Counts& counts,
                        std::int64_t features, bool canvas, bool channels_last) {
  const ResolvedSpec spec = resolve(stated);
  const Result flat = to_result(tensors, counts, spec.grid_size);
  TensorBytes bytes;
  for (std::size_t i = 0; i < bytes.size(); ++i)
    bytes[i] = (flat.*result_tensors[i].second).bytes();
  const Result compact =
      view_result(bytes, flat.stats, spec, {.features = features, .compact = true});
  const Pool pool = host_pool();
  const Outputs outputs{features, canvas, channels_last};
  return to_python(without_gil([&] { return expand(spec, compact, pool, {}, outputs); }));
}

nb::object scatter_rows(const Tensor& features, const Tensor& coords, const GridSize& grid_size,
                        std::int64_t frames, bool channels_last, nb::handle stream,
                        Handover handover, nb::handle make) {
  const Canvas canvas{.grid_size = grid_size, .frames = frames, .channels_last = channels_last};
  const Recipient recipient{handover, stream};
  Stream queue = recipient.stream();
  const Allocator allocator = framework_allocator(make, features.type);
  const Tensor out = without_gil([&] {
    Tensor queued = scatter(features, coords, canvas, queue, allocator);
    if (handover == Handover::unordered) synchronize(queued.device);
    return queued;
  });
  return to_python(out, recipient);
}

}  // namespace

void bind_voxelizer(nb::module_& module) {
  using namespace nb::literals;
  nb::class_<Voxelizer>(module, "Voxelizer")
      .def(
          "__init__",
          [](Voxelizer* self, const Spec& spec, std::string_view device, int threads,
             const Encoder* encoder, bool canvas, bool channels_last) {
            std::optional<Encoding> encoding;
            if (encoder != nullptr) encoding = {*encoder, canvas, channels_last};
            new (self) Voxelizer(spec, encoding, Device::parse(device), threads);
          },
          "spec"_a, "device"_a, "threads"_a, "encoder"_a = nb::none(), "canvas"_a = false,
          "channels_last"_a = false, nb::call_guard<ReleaseGil>())
      .def_prop_ro("device", [](const Voxelizer& self) { return self.device().name(); })
      .def("run", voxelize, "frames"_a, "stream"_a, "handover"_a, "make_voxels"_a.none(),
           "make_indices"_a.none(), "compact"_a);
  module.def("describe", [](std::string_view device) { return describe(Device::parse(device)); });
  module.def("tensor_names", [] {
    const auto names = std::views::keys(result_tensors);
    return std::vector(names.begin(), names.end());
  });
  module.def("expand", expand_result);
  module.def("scatter", scatter_rows, "features"_a, "coords"_a, "grid_size"_a, "frames"_a,
             "channels_last"_a, "stream"_a, "handover"_a, "make"_a.none());
}

}  // namespace pillarize::python
