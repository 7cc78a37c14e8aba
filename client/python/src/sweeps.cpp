#include "pillarize/sweeps.hpp"

#include <nanobind/stl/array.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/tuple.h>
#include <nanobind/stl/vector.h>

#include "bindings.hpp"
#include "pillarize/io/frame_file.hpp"

namespace pillarize::python {
namespace {

/// Sweeps never reads a cloud that has an owner, so a Python cloud goes in as the owner of an empty
/// one, with its transform and time lag, and comes out in the same way.
template <typename Matrix>
using Clouds = std::vector<std::tuple<nb::object, std::optional<Matrix>, double>>;

Clouds<Transform> to_python(const Frame& frame) {
  Clouds<Transform> clouds;
  for (const Cloud& cloud : frame.clouds) {
    const auto* object = static_cast<const nb::object*>(cloud.owner.get());
    clouds.emplace_back(*object, cloud.transform, cloud.time_lag);
  }
  return clouds;
}

/// Dropping an array can let another thread in, which must not find the Sweeps half changed.
std::vector<Sweep> hold(const Sweeps& sweeps) {
  return {sweeps.history().begin(), sweeps.history().end()};
}

auto push(Sweeps& sweeps, const Clouds<std::vector<double>>& clouds,
          const std::vector<double>& pose, std::int64_t stamp_ns) {
  Frame frame;
  for (const auto& [object, transform, time_lag] : clouds) {
    frame.clouds.push_back({.time_lag = time_lag, .owner = std::make_shared<nb::object>(object)});
    if (transform) frame.clouds.back().transform = io::to_transform(*transform);
  }
  const auto held = hold(sweeps);
  return to_python(sweeps.push(std::move(frame), io::to_transform(pose), stamp_ns));
}

nb::list history(const Sweeps& sweeps) {
  nb::list all;
  for (const auto& [frame, pose, stamp_ns] : sweeps.history()) {
    all.append(nb::make_tuple(to_python(frame), pose, stamp_ns));
  }
  return all;
}

}  // namespace

void bind_sweeps(nb::module_& module) {
  nb::class_<Sweeps>(module, "Sweeps")
      .def("__init__", [](Sweeps* self, std::size_t count,
                          double max_gap) { new (self) Sweeps(count, {.max_gap = max_gap}); })
      .def("push", push)
      .def("history", history)
      .def("clear",
           [](Sweeps& self) {
             const auto held = hold(self);
             self.clear();
           })
      .def("__len__", &Sweeps::size);
  module.def("make_pose", make_pose);
  module.def("compose", compose);
  module.def("relative_pose", relative_pose);
}

}  // namespace pillarize::python
