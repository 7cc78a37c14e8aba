#include "bindings.hpp"
#include "pillarize/service_error.hpp"

namespace pillarize::python {

Pool host_pool() {
  // Never destroyed: a child leaves its parent's alone, since another thread may have had it
  // locked.
  static Pool* pool = nullptr;
  static int depth = -1;
  if (std::exchange(depth, fork_depth()) != fork_depth()) pool = new Pool;
  return *pool;
}

}  // namespace pillarize::python

NB_MODULE(_native, module) {
  using namespace pillarize;
  using namespace pillarize::python;

  // Data loaders and daemon threads rightly hold our objects until the process ends.
  nb::set_leak_warnings(false);
  prepare_for_exit();
  nb::class_<ForkGuard>(module, "ForkGuard")
      .def(nb::init<const char*>())
      .def("check", &ForkGuard::check)
      .def("enter", &ForkGuard::enter);
  module.def("fork_depth", fork_depth);
  module.attr("version") = PILLARIZE_PYTHON_VERSION;

  translate<Error>("Error");
  translate<InvalidArgument>("InvalidArgument");
  translate<ResourceExhausted>("ResourceExhausted");
  translate<DeviceError>("DeviceError");
  translate<DeviceUnavailable>("DeviceUnavailable");
  translate<DeviceLost>("DeviceLost");
  translate<ServiceError>("ServiceError");
  translate<UsedAfterFork>("UsedAfterFork");

  bind_spec(module);
  bind_arrays(module);
  bind_encoder(module);
  bind_voxelizer(module);
  bind_training(module);
  bind_sweeps(module);
  bind_files(module);
}
