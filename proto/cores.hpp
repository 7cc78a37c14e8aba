#pragma once

#include <sched.h>

namespace pillarize::wire {

/// The cores that this thread may run on.
inline int cores() {
  cpu_set_t set;
  return sched_getaffinity(0, sizeof(set), &set) == 0 ? CPU_COUNT(&set) : CPU_SETSIZE;
}

}  // namespace pillarize::wire
