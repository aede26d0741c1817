version: 1
packages:
- torch
extra-packages:
- numpy
- torch*
triggers:
  opened: false
  edited: false
  labels:
  - regression
  commands: false
automatic:
  budget: 300.0
  build: true
  per-day: 4
  per-author: 1
  skip-labels:
  - question
commands:
  role: write
  custom-roles:
  - releaser
  budget: 10800.0
  build: false
  progress-every: 60.0
limits:
  budget: 7200.0
  timeout: 600.0
  runs: 50
  jobs: 4
labels:
  reproduced: a
  not-reproduced: b
  regression: c
  fixed: d
  needs-repro: e
  needs-gpu: f
notify:
- org/team
