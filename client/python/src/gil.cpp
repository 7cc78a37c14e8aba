// Once the interpreter is exiting, Python before 3.14 ends any other thread that asks for the GIL
// with pthread_exit(). That unwinds the stack, which runs destructors without the GIL and aborts at
// the first noexcept function. Such a thread is put to sleep instead, as later Pythons do.

#include "gil.hpp"

#include <unistd.h>
#include <unwind.h>

#include <atomic>
#include <chrono>
#include <exception>
#include <thread>

namespace pillarize::python {
namespace {

std::atomic<std::thread::id> exiting_thread;
std::terminate_handler previous_terminate = nullptr;

/// Calls that are working without the GIL, in all threads and in this one.
std::atomic<int> working = 0;
thread_local int working_here = 0;

/// Static objects and CUDA are destroyed next, and calls that are still working may use them. The
/// limit is for a call that is blocked, as on a dead file server.
void wait_for_work() {
  const auto limit = std::chrono::steady_clock::now() + std::chrono::seconds(2);
  while (working > 0 && std::chrono::steady_clock::now() < limit) {
    std::this_thread::sleep_for(std::chrono::milliseconds(1));
  }
}

void begin_exit() {
  exiting_thread = std::this_thread::get_id();
  // The unwinding may abort before it reaches a frame of ours, as while PyTorch makes our tensors.
  previous_terminate = std::set_terminate([] {
    sleep_if_abandoned();
    previous_terminate();
  });
}

}  // namespace

void prepare_for_exit() {
  namespace nb = nanobind;
  nb::module_::import_("atexit").attr("register")(nb::cpp_function(begin_exit));
  nb::module_::import_("os").attr("register_at_fork")(
      nb::arg("after_in_child") = nb::cpp_function([] { working = working_here; }));
  Py_AtExit(wait_for_work);
}

void sleep_if_abandoned() {
  const std::thread::id exiting = exiting_thread;
  if (exiting == std::thread::id() || exiting == std::this_thread::get_id()) return;
  // Other atexit handlers may still be waiting for this thread.
  if (Py_IsInitialized() != 0) return;
  working -= working_here;
  while (true) pause();
}

ReleaseGil::ReleaseGil() {
  ++working;
  ++working_here;
  state_ = PyEval_SaveThread();  // NOLINT(*-prefer-member-initializer): it must come last.
}

ReleaseGil::~ReleaseGil() {
  --working_here;
  --working;
  PyEval_RestoreThread(state_);
}

}  // namespace pillarize::python

// The unwinder asks a frame's personality routine before it runs any of that frame's code. The
// linker's --wrap makes this the routine of every frame in the module, nanobind's included.
// NOLINTBEGIN(*-reserved-identifier, *-identifier-naming)
extern "C" _Unwind_Reason_Code __real___gxx_personality_v0(int, _Unwind_Action,
                                                           _Unwind_Exception_Class,
                                                           _Unwind_Exception*, _Unwind_Context*);
extern "C" _Unwind_Reason_Code __wrap___gxx_personality_v0(int version, _Unwind_Action actions,
                                                           _Unwind_Exception_Class type,
                                                           _Unwind_Exception* exception,
                                                           _Unwind_Context* context) {
  if ((actions & _UA_FORCE_UNWIND) != 0) pillarize::python::sleep_if_abandoned();
  return __real___gxx_personality_v0(version, actions, type, exception, context);
}
// NOLINTEND(*-reserved-identifier, *-identifier-naming)
