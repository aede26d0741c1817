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
swappable: [numpy]
swappable_on_gpu: [triton, pytorch-triton, "nvidia-cudnn-*", "nvidia-nccl-*"]
from_own_index: [triton, pytorch-triton]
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
inert_paths: [android/*, ios/*, docker/*, scripts/*, binaries/*, .jenkins/*]
pin_files:
  .ci/docker/ci_commit_pins/triton.txt: triton
  .ci/docker/triton_version.txt: triton
  .github/ci_commit_pins/triton.txt: triton
