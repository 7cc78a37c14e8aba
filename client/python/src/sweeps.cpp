#include "pillarize/sweeps.hpp"

#include <nanobind/stl/array.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include "arrays.hpp"
#include "pillarize/io/frame_file.hpp"

namespace pillarize::python {
namespace {

/// The owner of a pushed view: its own owner, and the Python cloud that it shows.
struct Source {
  std::shared_ptr<const void> points;
  nb::handle cloud;

  void operator()(const void* /*unused*/) const {
    with_gil([this] { cloud.dec_ref(); });
  }
};

/// Each Python cloud, with the transform and time lag that it has in this frame.
nb::list sources(const Frame& frame) {
  nb::list all;
  for (const Cloud& cloud : frame.clouds) {
    const nb::handle source = std::get_deleter<Source>(cloud.owner)->cloud;
    all.append(nb::make_tuple(source, cloud.transform, cloud.time_lag));
  }
  return all;
}

std::vector<Cloud> views(Frame frame, const std::vector<std::string>& columns) {
  for (Cloud& cloud : frame.clouds) name_columns(cloud, columns);
  return std::move(frame.clouds);
}

/// Dropping an array can let another thread in, which must not find the Sweeps half changed.
std::vector<Sweep> hold(const Sweeps& sweeps) {
  return {sweeps.history().begin(), sweeps.history().end()};
}

Frame push(Sweeps& sweeps, const nb::list& clouds, std::vector<Cloud> added,
           const std::vector<double>& pose, std::int64_t stamp_ns) {
  for (std::size_t i = 0; i < added.size(); ++i) {
    nb::object cloud = clouds[i];
    const void* address = cloud.ptr();
    added[i].owner = {address, Source{std::move(added[i].owner), cloud.release()}};
  }
  const auto held = hold(sweeps);
  return sweeps.push(Frame(std::move(added)), io::to_transform(pose), stamp_ns);
}

nb::list history(const Sweeps& sweeps) {
  nb::list all;
  for (const auto& [frame, pose, stamp_ns] : sweeps.history()) {
    all.append(nb::make_tuple(sources(frame), pose, stamp_ns));
  }
  return all;
}

}  // namespace

void bind_sweeps(nb::module_& module) {
  nb::class_<Frame>(module, "Frame").def("sources", sources).def("views", views);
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
  module.def("compose", [](const std::vector<double>& second, const std::vector<double>& first) {
    return compose(io::to_transform(second), io::to_transform(first));
  });
  module.def("relative_pose", relative_pose);
}

}  // namespace pillarize::python
