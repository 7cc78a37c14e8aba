#pragma once

#include <nanobind/nanobind.h>

/// Releasing and taking the GIL, so that the interpreter can exit while daemon threads are in our
/// calls. Bindings use these in place of nanobind's guards.
namespace pillarize::python {

/// Call once in each module, on import.
void prepare_for_exit();

/// Never returns if another thread is ending the interpreter. Long waits call it now and then.
void sleep_if_abandoned();

/// Lets other Python threads run until the scope ends. It also serves as a nanobind::call_guard.
class ReleaseGil {
 public:
  ReleaseGil();
  ReleaseGil(const ReleaseGil&) = delete;
  ReleaseGil& operator=(const ReleaseGil&) = delete;
  ~ReleaseGil();

 private:
  PyThreadState* state_;
};

/// Returns `work()`, and lets other Python threads run meanwhile.
template <typename Work>
auto without_gil(const Work& work) {
  const ReleaseGil released;
  return work();
}

/// Returns `work()`, which uses Python objects, on a thread that may not hold the GIL.
template <typename Work>
auto with_gil(const Work& work) {
  sleep_if_abandoned();
  const nanobind::gil_scoped_acquire held;
  return work();
}

}  // namespace pillarize::python
