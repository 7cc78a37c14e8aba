#!/usr/bin/env bash
# Runs inside the image's build. It leaves the programs, with the libraries that they load, in
# /stage/server and /stage/client, each of which works wherever it is copied.
set -euo pipefail

unset CUDAARCHS
if [[ -n ${CUDA_ARCHITECTURES:-} ]]; then export CUDAARCHS=$CUDA_ARCHITECTURES; fi
# conda-forge's own flags would make this other code than the tests and benchmarks run.
unset CFLAGS CXXFLAGS
cmake -S /source/docker -B /build -G Ninja -DPILLARIZE_CUDA=ON \
  -DCMAKE_BUILD_TYPE=Release -DCMAKE_CXX_FLAGS_RELEASE="-O2 -DNDEBUG" \
  -DCMAKE_CXX_FLAGS=-fstack-protector-strong -DCMAKE_PREFIX_PATH="$CONDA_PREFIX" \
  -DCMAKE_CXX_COMPILER_LAUNCHER=ccache -DCMAKE_CUDA_COMPILER_LAUNCHER=ccache \
  -DCMAKE_INSTALL_RPATH="\$ORIGIN/../lib"
cmake --build /build --parallel "${JOBS:-$(nproc)}"

mkdir -p /stage/server/{lib,conda-meta,share}
ldd /build/pillarize/bin/* /build/pillarize-example-client |
  awk -v prefix="$CONDA_PREFIX/" 'index($3, prefix) == 1 { print $1 }' | sort -u |
  while read -r library; do
    cp --dereference "$CONDA_PREFIX/lib/$library" /stage/server/lib
    # Vulnerability scanners learn each library's version from these records.
    grep -lF "\"lib/$library\"" "$CONDA_PREFIX"/conda-meta/*.json |
      xargs cp -t /stage/server/conda-meta
  done
"$STRIP" --strip-debug /stage/server/lib/lib{stdc++,gcc_s}.so*
cp -r /licenses /stage/server/share
cp /source/LICENSE /stage/server/share

for component in server client; do
  cmake --install /build --strip --component $component --prefix /stage/$component
done
