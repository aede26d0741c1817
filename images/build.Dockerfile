# Where a commit is compiled. Python, the compiler of the commit's era, ccache and the build's
# dependencies are mounted in, so one image serves every era.
ARG BASE=debian:bookworm-slim
FROM ${BASE}

# g++ is for profiles that ask for the system's compiler.
# A base that has the tools already needs neither apt nor a network.
RUN command -v g++ && command -v make || { \
        apt-get update \
        && apt-get install --yes --no-install-recommends g++ make libgomp1 \
        && rm -rf /var/lib/apt/lists/*; }
