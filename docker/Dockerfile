# From the repository's root: docker build -f docker/Dockerfile -t pillarize .

# Any image with bash and micromamba.
ARG BUILDER_IMAGE=mambaorg/micromamba:2
# Any image with a shell and glibc 2.28 or later. The GPU's driver comes from the host.
ARG BASE_IMAGE=debian:12-slim

FROM ${BUILDER_IMAGE} AS build
USER root
ENV MAMBA_ROOT_PREFIX=/var/cache/mamba CCACHE_DIR=/var/cache/ccache CCACHE_COMPILERCHECK=content
COPY environment.yaml /
RUN --mount=type=cache,target=/var/cache/mamba \
    micromamba create --yes --quiet --prefix /toolchain --file /environment.yaml && \
    for record in /toolchain/conda-meta/*.json; do \
      package=$(basename "$record" .json); \
      find /var/cache/mamba/pkgs -maxdepth 7 -path "*/$package/info/licenses" \
        -exec sh -c 'mkdir -p /licenses && cp -rT "$1" "/licenses/$2"' - {} "$package" \; ; \
    done

# As CMAKE_CUDA_ARCHITECTURES, such as "90". Empty is Turing to Blackwell.
ARG CUDA_ARCHITECTURES=
ARG JOBS=
COPY . /source
RUN --mount=type=cache,target=/var/cache/ccache \
    micromamba run --prefix /toolchain /source/docker/build.sh

FROM ${BASE_IMAGE} AS runtime
# A new volume takes this folder's owner.
RUN install -d -o 65532 -g 65532 -m 0750 /run/pillarize
COPY --from=build /stage/server /opt/pillarize
ENV PATH=/opt/pillarize/bin:$PATH
USER 65532:65532

# The Compose file's client, and a pattern for your own.
FROM runtime AS client
COPY --from=build /stage/client /opt/pillarize
ENTRYPOINT ["pillarize-example-client"]

FROM runtime AS server
LABEL org.opencontainers.image.title=pillarize \
      org.opencontainers.image.description="LiDAR points to pillar tensors, over gRPC"
# The Unix socket never has TLS, so the health check needs no certificate.
# GKE mounts the GPU's driver in /usr/local/nvidia, and does not tell the loader.
ENV PILLARIZE_LISTEN=:50051,unix:/run/pillarize/socket \
    LD_LIBRARY_PATH=/usr/local/nvidia/lib:/usr/local/nvidia/lib64 \
    NVIDIA_DRIVER_CAPABILITIES=compute,utility
EXPOSE 50051
HEALTHCHECK --interval=5s --timeout=5s --start-period=60s \
  CMD ["pillarize-probe", "unix:/run/pillarize/socket"]
ENTRYPOINT ["pillarize-server"]
