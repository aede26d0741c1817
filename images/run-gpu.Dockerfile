# Where a repro that needs CUDA runs. Wheels bring their own CUDA libraries and the engine mounts the
# driver's, so there is no toolkit here and one image serves every variant.
ARG BASE=debian:bookworm-slim
FROM ${BASE}
USER root

# The system's compiler and OpenMP library. This step is the same in every image, so they share its layer.
# A base that has all of these already needs neither apt nor a network.
RUN command -v gcc && command -v g++ && command -v c++ && command -v objcopy && command -v make \
    && ldconfig -p | grep libgomp.so.1 || { \
        apt-get update \
        && apt-get install --yes --no-install-recommends gcc g++ binutils make libgomp1 \
        && rm -rf /var/lib/apt/lists/*; }

# Inductor hashes its precompiled headers with openssl, and torch builds inline extensions with ninja.
RUN command -v openssl && command -v ninja || { \
        apt-get update \
        && apt-get install --yes --no-install-recommends openssl ninja-build \
        && rm -rf /var/lib/apt/lists/*; }

# The cache is mounted at its path on the host, so an unprivileged user must be able to pass through homes.
RUN mkdir -p /root /home && find /root /home -type d -exec chmod a+x {} +

# NVIDIA_VISIBLE_DEVICES stays unset: where NVIDIA's runtime is the default, it would hand out every GPU.
ENV NVIDIA_DRIVER_CAPABILITIES=compute,utility
