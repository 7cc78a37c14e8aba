#include <cstdint>

#include "bindings.hpp"
#include "pillarize/error.hpp"
#include "pillarize/reduce.hpp"
#include "pillarize/scatter.hpp"

namespace pillarize::python {
namespace {

Stream to_stream(std::uintptr_t handle) { return reinterpret_cast<Stream>(handle); }

void gather(const Tensor& cells, const Tensor& coords, bool channels_last, const Tensor& out,
            std::uintptr_t stream) {
  const auto& shape = cells.shape;
  if (shape.size() != 4) throw InvalidArgument("a canvas has four axes");
  const Canvas canvas{.grid_size = {shape[channels_last ? 2 : 3], shape[channels_last ? 1 : 2], 1},
                      .frames = shape[0],
                      .channels_last = channels_last};
  gather_async(cells, coords, canvas, out, to_stream(stream));
}

void make_layer(TrainingLayer* self, const Tensor& rows, const Tensor& weights,
                const Tensor& shared, const Tensor& ends, const Tensor& gamma, const Tensor& beta,
                const Tensor& moments, const Tensor& scratch, std::int64_t max_points,
                double epsilon, std::uintptr_t stream) {
  new (self)
      TrainingLayer{rows,       weights, shared,           ends, gamma, beta, moments, scratch,
                    max_points, epsilon, to_stream(stream)};
}

}  // namespace

void bind_training(nb::module_& module) {
  const nb::call_guard<ReleaseGil> unlocked;
  module.attr("absent") = Tensor{};
  module.def("gather", gather, unlocked);
  module.def(
      "pillar_sum",
      [](const Tensor& rows, const Tensor& ends, bool mean, const Tensor& out,
         std::uintptr_t stream) { pillar_sum(rows, ends, mean, out, to_stream(stream)); },
      unlocked);
  module.def(
      "pillar_max",
      [](const Tensor& rows, const Tensor& ends, const Tensor& out, const Tensor& winners,
         std::uintptr_t stream) { pillar_max(rows, ends, out, winners, to_stream(stream)); },
      unlocked);
  module.def(
      "pillar_broadcast",
      [](const Tensor& values, const Tensor& ends, const Tensor& out, std::uintptr_t stream) {
        pillar_broadcast(values, ends, out, to_stream(stream));
      },
      unlocked);

  nb::class_<TrainingLayer::Upstream>(module, "Upstream").def(nb::init<Tensor, Tensor, Tensor>());
  nb::class_<TrainingLayer>(module, "TrainingLayer")
      .def("__init__", make_layer)
      .def_ro_static("min_width", &TrainingLayer::min_width)
      .def_ro_static("max_width", &TrainingLayer::max_width)
      .def_ro_static("scratch_rows", &TrainingLayer::scratch_rows)
      .def("measure", &TrainingLayer::measure, unlocked)
      .def("pool", &TrainingLayer::pool, unlocked)
      .def("sum_gradients", &TrainingLayer::sum_gradients, unlocked)
      .def("propagate", &TrainingLayer::propagate, unlocked);
}

}  // namespace pillarize::python
