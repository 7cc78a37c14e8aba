find_package(hwy CONFIG REQUIRED)
find_package(Threads REQUIRED)

pillarize_library(kernels
  api/cloud.cpp
  api/columns.cpp
  api/device.cpp
  api/encoder.cpp
  api/fork.cpp
  api/inspect.cpp
  api/memory.cpp
  api/outline.cpp
  api/reduce.cpp
  api/ros.cpp
  api/scalar.cpp
  api/scatter.cpp
  api/sweeps.cpp
  api/tensor.cpp
  api/voxelizer.cpp
  core/batch.cpp
  core/plan.cpp
  core/storage.cpp
  cpu/backend.cpp
  cpu/convert.cpp
  cpu/emit.cpp
  cpu/encode.cpp
  cpu/expand.cpp
  cpu/group.cpp
  cpu/linear.cpp
  cpu/overflow.cpp
  cpu/scatter.cpp
  cpu/vector.cpp
  spec/keys.cpp
  spec/presets.cpp
  spec/resolve.cpp)
target_include_directories(pillarize_kernels PRIVATE .)
target_link_libraries(pillarize_kernels PRIVATE hwy::hwy Threads::Threads)
# SVE's vectors have no size, so they can be neither members nor operands of our shared formulas.
# Without AVX3_DL, Highway 1.0.3 does not compile under -march=native on processors that have it.
set_source_files_properties(cpu/convert.cpp cpu/linear.cpp cpu/vector.cpp PROPERTIES
  COMPILE_DEFINITIONS "HWY_WANT_AVX3_DL;HWY_DISABLED_TARGETS=(HWY_SVE|HWY_SVE2|HWY_SVE_256|HWY_SVE2_128)")
# Otherwise GCC vectorises no loop of unknown length, and none that chooses between floats.
# Neither flag changes a value.
set_source_files_properties(cpu/convert.cpp PROPERTIES
  COMPILE_OPTIONS "-ftree-vectorize;-fno-trapping-math")
target_compile_definitions(pillarize_kernels PUBLIC
  $<BUILD_INTERFACE:PILLARIZE_CUDA=$<BOOL:${PILLARIZE_CUDA}>>)

if(PILLARIZE_CUDA)
  target_sources(pillarize_kernels PRIVATE
    cuda/backend.cpp
    cuda/consumers.cpp
    cuda/copy.cu
    cuda/encode.cu
    cuda/launcher.cpp
    cuda/runtime.cpp
    cuda/scatter.cu
    cuda/voxelize.cu
    cuda/workspace.cpp
    reduce/launch.cu)
  target_link_libraries(pillarize_kernels PRIVATE CUDA::cudart_static)
else()
  target_sources(pillarize_kernels PRIVATE cuda/absent.cpp)
endif()
