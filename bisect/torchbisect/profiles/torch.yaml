name: torch
modules: [torch, torchgen, functorch, caffe2]
aliases: [pytorch, pytorch-cpu, pytorch-nightly]
repository: https://github.com/pytorch/pytorch
release_index: https://download.pytorch.org/whl
candidate_index: https://download.pytorch.org/whl/test
nightly_index: https://download.pytorch.org/whl/nightly
nightly_order: version
oldest: 0.4.0
undeclared: [numpy, setuptools]
commits_may_import: [six, pyyaml, typing-extensions]
test_needs: [expecttest, hypothesis, psutil]
swappable: [numpy]
swappable_on_gpu: [triton, pytorch-triton, "nvidia-cudnn-*", "nvidia-nccl-*"]
from_own_index: [triton, pytorch-triton]
same_variant: [torchvision, torchaudio]
# The CUDA runtime, CUPTI, NVTX and cuFile stay: they are small, and a CPU run calls some of them.
gpu_only:
  packages:
    - triton
    - pytorch-triton
    - cuda-bindings
    - nvidia-cublas*
    - nvidia-cuda-nvrtc*
    - nvidia-cudnn-cu*
    - nvidia-cufft*
    - nvidia-curand*
    - nvidia-cusolver*
    - nvidia-cusparse*
    - nvidia-nccl*
    - nvidia-nvjitlink*
    - nvidia-nvshmem*
  modules: [triton, nvidia, cuda.bindings]
  hollow: [libtorch_cuda, libtorch_nvshmem]
  libraries:
    libcublas: [cublas]
    libcublasLt: [cublasLt]
    libcudnn: [cudnn]
    libcufft: [cufft]
    libcurand: [curand]
    libcusolver: [cusolver]
    libcusparse: [cusparse]
    libcusparseLt: [cusparseLt]
    libnccl: [nccl]
    libnvJitLink: [nvJitLink]
    libnvrtc: [nvrtc]
    libnvshmem_host: [nvshmem]
native_paths:
  - aten/*
  - c10/*
  - caffe2/*
  - torch/csrc/*
  - torch/lib/*
  - torch/headeronly/*
  - torch/nativert/*
  - third_party/*
  - cmake/*
  - torchgen/*
  - tools/autograd/*
  - tools/jit/*
  - tools/codegen/*
inert_paths: [tools/linter/*, tools/stats/*, tools/testing/*, tools/test/*, android/*, ios/*, docker/*, scripts/*, binaries/*, .jenkins/*]
# Inductor's C++ includes these from the installed wheel. The first moved in 2.8.
compiled_at_run_time:
  torch/_inductor/codegen/cpp.py:
    - torch/_inductor/codegen/cpp_prefix.h
    - torch/include/torch/csrc/inductor/cpp_prefix.h
    - torch/include/**/cpu/vec/**/*.h
    - torch/include/c10/util/*math*.h
    - torch/include/ATen/native/Math.h
pin_files:
  .ci/docker/ci_commit_pins/triton.txt: triton
  .ci/docker/triton_version.txt: triton
  .github/ci_commit_pins/triton.txt: triton
build:
  cpu_minutes: 100
  gigabytes: 8
  requires: [cmake, ninja, numpy, pyyaml, requests, six, typing-extensions]
  variables:
    BUILD_TEST: 0
    BUILD_CAFFE2: 0
    BUILD_CAFFE2_OPS: 0
    USE_CUDA: 0
    USE_ROCM: 0
    USE_XPU: 0
    USE_DISTRIBUTED: 0
    USE_NCCL: 0
    USE_MKLDNN: 0
    USE_FBGEMM: 0
    USE_NNPACK: 0
    USE_QNNPACK: 0
    USE_PYTORCH_QNNPACK: 0
    USE_XNNPACK: 0
    USE_KINETO: 0
    USE_NUMA: 0
    USE_FLASH_ATTENTION: 0
    USE_MEM_EFF_ATTENTION: 0
    # A search waits for the compiler, not for the result. torch still optimises its main library.
    CMAKE_CXX_FLAGS_RELEASE: -O0 -DNDEBUG
    CMAKE_C_FLAGS_RELEASE: -O1 -DNDEBUG
  eras:
    # With every such back end off, configuring tries to download psimd. This one is the smallest.
    - before: 2024-07-01
      variables: {USE_QNNPACK: 1}
    # The C++ ABI of the published wheels, so that a companion's wheel loads beside the build.
    - before: 2025-04-01
      variables: {_GLIBCXX_USE_CXX11_ABI: 0, CXXFLAGS: -D_GLIBCXX_USE_CXX11_ABI=0}
    - since: 2024-01-01
      requires: [packaging]
    # A guess: torch has grown a lot since 2019.
    - since: 2021-01-01
      cpu_minutes: 240
  keep: [build/*, torch/csrc/*]
  skip_submodules:
    - android/*
    - third_party/NNPACK
    - third_party/XNNPACK
    - third_party/aiter
    - third_party/composable_kernel
    - third_party/cub
    - third_party/cudnn_frontend
    - third_party/cutlass
    - third_party/flash-attention
    - third_party/gemmlowp/*
    - third_party/gloo
    - third_party/ideep
    - third_party/ios-cmake
    - third_party/nccl/*
    - third_party/neon2sse
    - third_party/onnx-tensorrt
    - third_party/python-*
    - third_party/tbb
    - third_party/zstd
    - third_party/fbgemm/*
    - third_party/onnx/*
    - third_party/protobuf/*
    - third_party/pybind11/*
  # setup.py looks for these in submodules that the build never uses.
  placeholders: [CMakeLists.txt, Makefile]
  # From 2.15 the metadata lists license files inside skipped submodules, and the back end insists on each.
  license_placeholders: true
  # In early 2025 the build clones NCCL unless this folder exists, even with NCCL off, and it has no network.
  folders: [third_party/nccl]
graft:
  module: torch/_C.*so
  # Before 1.5, libtorch.so held what libtorch_cpu.so does now.
  libraries: [torch/lib/libtorch_cpu.so, torch/lib/libtorch.so, torch/lib/libc10.so, torch/lib/libtorch_python.so]
  sources: [aten/src/*.cpp, c10/*.cpp, torch/csrc/*.cpp]
  out_of_reach: ["*/test/*", "*/templates/*", "*/cuda/*", "*/hip/*", "*/mps/*", "*/xpu/*", "*/vulkan/*", "*/metal/*"]
  include:
    aten/src: torch/include
    .: torch/include
    torch/csrc/api/include: torch/include/torch/csrc/api/include
    aten/src/TH: torch/include/TH
    torch/lib/libshm: null
  # Old sources lean on headers that old compilers brought in unasked.
  flags: [-O1, -DNDEBUG, -fopenmp, -fpermissive, -fno-math-errno, -fno-trapping-math, -includecstdint, -includelimits,
          -includestdexcept]
  # Since gcc 12, a call of std::swap does not find this one.
  prelude: |
    #if __cplusplus < 202002L
    #include <vector>
    namespace std { void swap(_Bit_reference, _Bit_reference) noexcept; }
    #endif
  reported:
    - {file: torch/share/cmake/Torch/TorchConfig.cmake, pattern: 'CXX_STANDARD (1[4-9]|2\d)', flags: '-std=gnu++\1'}
    - {file: torch/share/cmake/*/*.cmake, pattern: 'cxx_std_(2\d)', flags: '-std=gnu++\1'}
    - {file: torch/share/cmake/Torch/TorchConfig.cmake, pattern: '-D_GLIBCXX_USE_CXX11_ABI=\d'}
    # The symbol table names each kernel's file after its CPU capability, and the dispatch stubs take one each.
    - {file: torch/lib/libtorch*.so, pattern: '\.cpp\.(AVX|AVX2|AVX512)\.cpp\x00', flags: '-DHAVE_\1_CPU_DEFINITION'}
  third_party:
    - {headers: [fmt/*], submodule: third_party/fmt, flags: [-DFMT_HEADER_ONLY]}
    - {headers: [ideep.hpp, ideep/*], submodule: third_party/ideep}
    # The wheel of 2.6 has only the stubs of the oneDNN headers that ideep includes.
    - {headers: [ideep.hpp, ideep/*], conda: onednn 3.*}
    - {headers: [mkl.h, mkl_*.h], conda: mkl-include 2024.*}
  variant_sources: [aten/src/ATen/native/cpu/*, aten/src/ATen/native/quantized/cpu/kernels/*]
  variants:
    .DEFAULT.cpp: -DCPU_CAPABILITY=DEFAULT -DCPU_CAPABILITY_DEFAULT
    .AVX.cpp: -DCPU_CAPABILITY=AVX -DCPU_CAPABILITY_AVX -mavx
    .AVX2.cpp: -DCPU_CAPABILITY=AVX2 -DCPU_CAPABILITY_AVX2 -mavx2 -mfma -mf16c
    .AVX512.cpp: -DCPU_CAPABILITY=AVX512 -DCPU_CAPABILITY_AVX512 -mavx512f -mavx512bw -mavx512vl -mavx512dq -mfma -mf16c
