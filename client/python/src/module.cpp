#include <pthread.h>

#include "bindings.hpp"
#include "pillarize/error.hpp"

namespace pillarize::python {
namespace {

int forks = 0;
/// Never destroyed: a child leaves its parent's alone, since another thread may have had it locked.
Pool* pool = nullptr;

void after_fork() {
  ++forks;
  pool = nullptr;
}

}  // namespace

int fork_depth() { return forks; }

Pool host_pool() {
  if (pool == nullptr) pool = new Pool;
  return *pool;
}

}  // namespace pillarize::python

NB_MODULE(_native, module) {
  using namespace pillarize;
  using namespace pillarize::python;

  // Data loaders and daemon threads rightly hold our objects until the process ends.
  nb::set_leak_warnings(false);
  pthread_atfork(nullptr, nullptr, after_fork);
  module.def("fork_depth", fork_depth);
  module.attr("version") = PILLARIZE_PYTHON_VERSION;

  translate<Error>("Error");
  translate<InvalidArgument>("InvalidArgument");
  translate<ResourceExhausted>("ResourceExhausted");
  translate<DeviceError>("DeviceError");
  translate<DeviceUnavailable>("DeviceUnavailable");
  translate<DeviceLost>("DeviceLost");

  bind_spec(module);
  bind_arrays(module);
  bind_voxelizer(module);
  bind_sweeps(module);
  bind_files(module);
#ifdef PILLARIZE_PYTHON_CLIENT
  bind_client(module);
#endif
}
