# Everything that builds pillarize, on any Linux with glibc 2.28. The wheel and the image come from
# it, and ship only the libraries that their programs load.
name: pillarize
channels: [conda-forge]
dependencies:
  - ccache
  - cmake
  - gxx=14
  - ninja
  - pkg-config
  # The oldest glibc that the results run on.
  - sysroot_linux-64=2.28
  - sysroot_linux-aarch64=2.28
  # The oldest driver that they run on is this release's.
  - cuda-version=13.0
  - cuda-nvcc
  - cuda-cudart-static

  - cairo
  - cli11
  - expat
  - fast_float
  - fmt
  - freetype
  - isa-l
  - libgrpc>=1.83
  - libhwy
  - liblzf
  - libonnx
  - libpng
  - libprotobuf
  - nlohmann_json
  - openssl
  - prometheus-cpp
  - spdlog>=1.15
  - xorg-xorgproto
  - yaml-cpp
  - zlib

  # For the C++ tests.
  - gmock
  - gtest
  - rapidcheck

  # For the wheel.
  - patchelf
  - pip
  - python=3.12
  - wheel
