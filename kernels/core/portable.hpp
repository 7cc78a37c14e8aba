#pragma once

// Marks code that is written once for host and device. Its plain operators are single IEEE
// operations because of the pillarize_strict_fp flags, which is why no public header has any.
#ifdef __CUDACC__
#define PILLARIZE_PORTABLE __host__ __device__ __forceinline__
#else
#define PILLARIZE_PORTABLE [[gnu::always_inline]] inline
#endif
