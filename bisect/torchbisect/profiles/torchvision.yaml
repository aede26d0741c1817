name: torchvision
repository: https://github.com/pytorch/vision
release_index: https://download.pytorch.org/whl
candidate_index: https://download.pytorch.org/whl/test
nightly_index: https://download.pytorch.org/whl/nightly
nightly_order: version
oldest: 0.2.0
companion: torch
commits_may_import: [requests, six, typing-extensions]
swappable: [numpy, pillow]
native_paths: [torchvision/csrc/*]
native_callers: [torchvision/ops/*, torchvision/io/*]
inert_paths: [android/*, ios/*, gallery/*, references/*, packaging/*, scripts/*]
build:
  cpu_minutes: 8
  gigabytes: 1
  requires: [ninja, numpy, six]
