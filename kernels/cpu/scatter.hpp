#pragma once

#include "core/scatter_job.hpp"

namespace pillarize::cpu {

void scatter(const ScatterJob& job);
void gather(const ScatterJob& job);

}  // namespace pillarize::cpu
