#pragma once

#include <cuda_runtime_api.h>

#include "core/lags.hpp"

namespace pillarize::cuda {

/// Queues the writing of each sample_lag() of a source to memory that the GPU can reach.
void sample_lags(const Source& source, const FieldSource& field, float* to, cudaStream_t stream);

}  // namespace pillarize::cuda
