# Builds a release's files and keeps them as the run's artifacts. Publishing them is left to a person.
name: release

on:
  push:
    tags: ["v*"]
  workflow_dispatch:

permissions:
  contents: read

jobs:
  wheel:
    strategy:
      fail-fast: false
      matrix:
        runner: [ubuntu-24.04, ubuntu-24.04-arm]
    runs-on: ${{ matrix.runner }}
    steps:
      - uses: actions/checkout@v5
        with: {persist-credentials: false}
      - uses: mamba-org/setup-micromamba@v2
      - run: scripts/wheel
      - name: Run the demo on a system that has only Python
        run: >
          docker run --rm --volume "$PWD/dist:/dist:ro" python:3.10-slim
          sh -c 'pip install /dist/*.whl && pillarize demo && python -c "import pillarize._grpc"'
      - uses: actions/upload-artifact@v4
        with: {name: "wheel-${{ runner.arch }}", path: dist/*.whl, if-no-files-found: error}

  source:
    runs-on: ubuntu-24.04
    steps:
      - uses: actions/checkout@v5
        with: {persist-credentials: false}
      - run: pipx run build --sdist
      - name: Install from it, and run the demo
        run: |
          scripts/setup
          python3 -m venv /tmp/env
          /tmp/env/bin/pip install dist/*.tar.gz
          /tmp/env/bin/pillarize demo
      - uses: actions/upload-artifact@v4
        with: {name: source, path: dist/*.tar.gz, if-no-files-found: error}

  image:
    runs-on: ubuntu-24.04
    steps:
      - uses: actions/checkout@v5
        with: {persist-credentials: false}
      - name: Build and check the images
        run: |
          for target in server client; do
            docker build --file docker/Dockerfile --target "$target" --tag "pillarize-$target" .
            sudo buildah pull "docker-daemon:pillarize-$target:latest"
          done
          sudo BUILDAH_ISOLATION=chroot tests/ops/check_image pillarize-server pillarize-client
          docker save pillarize-server | gzip >pillarize-image.tar.gz
      - uses: actions/upload-artifact@v4
        with: {name: image, path: pillarize-image.tar.gz, if-no-files-found: error}
