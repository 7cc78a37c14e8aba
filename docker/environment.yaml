# What the image is built with. Only the libraries that the programs load are shipped.
channels: [conda-forge]
dependencies:
  - ccache
  - cmake
  - ninja
  - gxx=14
  # The oldest glibc that a base image may have.
  - sysroot_linux-64=2.28
  # The oldest driver that a host may have is this release's.
  - cuda-version=13.0
  - cuda-nvcc
  - cuda-cudart-static
  - libgrpc>=1.83
  - libprotobuf
  - cli11
  - fast_float
  - isa-l
  - libhwy
  - liblzf
  - libonnx
  - nlohmann_json
  - openssl
  - prometheus-cpp
  - spdlog
  - yaml-cpp
  - zlib
