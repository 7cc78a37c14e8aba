#!/usr/bin/env bash
# check.sh BUILD installed|debug|fast_math: builds the outside project in that way, and compares
# its results with those of BUILD.
set -euo pipefail
build=$1
work=$build/tests/builds/$2
library_only=(-DPILLARIZE_{CUDA,IO,CLIENT,SERVER,CLI,PCL}=OFF)
case $2 in
  installed)
    rm -rf "$work"
    cmake --install "$build" --component development --prefix "$work/prefix" >/dev/null
    options=(-DINSTALLED=ON -DCMAKE_PREFIX_PATH="$work/prefix" -DCMAKE_CXX_FLAGS=-ffast-math)
    ;;
  debug) options=("${library_only[@]}" -DCMAKE_BUILD_TYPE=Debug) ;;
  fast_math) options=("${library_only[@]}" -DCMAKE_CXX_FLAGS="-O2 -ffast-math -ffp-contract=fast -march=native") ;;
esac
cmake -S "$(dirname "$0")/outside" -B "$work" -G Ninja -DCMAKE_CXX_COMPILER_LAUNCHER=ccache "${options[@]}"
cmake --build "$work" --parallel 2

set -x
expected=$("$build/tests/builds/fingerprint")
[[ $("$work/fingerprint") == "$expected" ]]
if [[ $2 == installed ]]; then
  [[ ! -e $work/prefix/include/pillarize/pcl.hpp || $("$work/service") == "no server" ]]
fi
