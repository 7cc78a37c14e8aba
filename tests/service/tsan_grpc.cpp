// A system's gRPC is not built for ThreadSanitizer, which so sees none of its locks and calls every
// hand-over through it a race. Linked into a test, this file states those hand-overs, and hides the
// libraries' own accesses.

#if defined(__SANITIZE_THREAD__)

#include <dlfcn.h>
#include <grpc/byte_buffer.h>
#include <grpc/grpc.h>
#include <grpc/slice.h>
#include <grpc/support/sync.h>
#include <sanitizer/tsan_interface.h>

#include <memory>

#define REAL(function) \
  static const auto real = reinterpret_cast<decltype(&function)>(dlsym(RTLD_NEXT, #function))

namespace {

/// These stand for gRPC's queues and calls, and for the reference counts of its slices.
char handed_over;
char slice_counts;

struct Release {
  void (*destroy)(void*);
  void* data;
};

}  // namespace

extern "C" {

const char* __tsan_default_suppressions() {
  return "called_from_lib:libgrpc.so\n"
         "called_from_lib:libgrpc++.so\n"
         "called_from_lib:libgpr.so\n"
         "called_from_lib:libabsl_graphcycles_internal.so\n"
         "called_from_lib:libabsl_synchronization.so\n"
         "race:libabsl_\n"
         // gRPC copies strings of its own with our instantiation of this.
         "race:basic_string*::_M_assign\n"
         // It asks whether a descriptor has been closed meanwhile, and takes either answer.
         "race:inode_of\n";
}

grpc_call_error grpc_call_start_batch(grpc_call* call, const grpc_op* ops, size_t count, void* tag,
                                      void* reserved) {
  REAL(grpc_call_start_batch);
  __tsan_release(&handed_over);
  return real(call, ops, count, tag, reserved);
}

grpc_event grpc_completion_queue_next(grpc_completion_queue* queue, gpr_timespec deadline,
                                      void* reserved) {
  REAL(grpc_completion_queue_next);
  __tsan_release(&handed_over);
  const grpc_event event = real(queue, deadline, reserved);
  __tsan_acquire(&handed_over);
  return event;
}

void grpc_call_unref(grpc_call* call) {
  REAL(grpc_call_unref);
  __tsan_release(&handed_over);
  __tsan_acquire(&handed_over);
  real(call);
}

void grpc_byte_buffer_destroy(grpc_byte_buffer* buffer) {
  REAL(grpc_byte_buffer_destroy);
  __tsan_release(&slice_counts);
  __tsan_acquire(&slice_counts);
  real(buffer);
}

void grpc_slice_unref(grpc_slice slice) {
  REAL(grpc_slice_unref);
  __tsan_release(&slice_counts);
  __tsan_acquire(&slice_counts);
  real(slice);
}

grpc_slice grpc_slice_new_with_user_data(void* bytes, size_t size, void (*destroy)(void*),
                                         void* data) {
  REAL(grpc_slice_new_with_user_data);
  const auto release = [](void* held) {
    __tsan_acquire(&slice_counts);
    const std::unique_ptr<Release> last(static_cast<Release*>(held));
    last->destroy(last->data);
  };
  return real(bytes, size, release, new Release{destroy, data});
}

void gpr_mu_lock(gpr_mu* mutex) {
  REAL(gpr_mu_lock);
  real(mutex);
  __tsan_acquire(mutex);
  __tsan_acquire(&handed_over);
}

void gpr_mu_unlock(gpr_mu* mutex) {
  REAL(gpr_mu_unlock);
  __tsan_release(mutex);
  real(mutex);
}

int gpr_cv_wait(gpr_cv* condition, gpr_mu* mutex, gpr_timespec deadline) {
  REAL(gpr_cv_wait);
  __tsan_release(mutex);
  const int timed_out = real(condition, mutex, deadline);
  __tsan_acquire(mutex);
  return timed_out;
}

}  // extern "C"

#endif
