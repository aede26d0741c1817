# Where a repro that needs CUDA runs. Wheels bring their own CUDA libraries and the engine mounts the
# driver's, so there is no toolkit here and one image serves every variant.
ARG BASE=debian:bookworm-slim
FROM ${BASE}

# Triton builds its launchers with a C compiler, and Inductor its CPU parts with a C++ one.
RUN command -v gcc && command -v g++ && command -v make || { \
        apt-get update \
        && apt-get install --yes --no-install-recommends gcc g++ make libgomp1 \
        && rm -rf /var/lib/apt/lists/*; }

# NVIDIA_VISIBLE_DEVICES stays unset: where NVIDIA's runtime is the default, it would hand out every GPU.
ENV NVIDIA_DRIVER_CAPABILITIES=compute,utility
