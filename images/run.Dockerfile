# Where a repro runs. Python and the packages are mounted in, so one image serves every version.
ARG BASE=debian:bookworm-slim
FROM ${BASE}

# torch.compile builds C++ at run time, and old wheels expect the system's OpenMP library.
# A base that has the tools already needs neither apt nor a network.
RUN command -v g++ && command -v make || { \
        apt-get update \
        && apt-get install --yes --no-install-recommends g++ make libgomp1 \
        && rm -rf /var/lib/apt/lists/*; }
