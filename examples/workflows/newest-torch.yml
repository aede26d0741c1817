# A template: `bisect init newest-torch` writes it into your repository, with the Action's address filled in.
# For a project that depends on torch: test against the newest one each week, and bisect when that fails.
name: Newest torch

on:
  schedule:
    - cron: "17 5 * * 1"
  workflow_dispatch:

permissions: {}

env:
  TEST: python -m pytest -x tests

jobs:
  test:
    name: Test, and bisect a failure
    runs-on: ubuntu-24.04
    permissions:
      contents: read # the checkout
    steps:
      - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with:
          persist-credentials: false
      - name: Install
        run: |
          python3 -m venv "$RUNNER_TEMP/venv"
          "$RUNNER_TEMP/venv/bin/pip" install --upgrade . pytest torch
          echo "$RUNNER_TEMP/venv/bin" >> "$GITHUB_PATH"
      - id: test
        run: sh -c "$TEST"
      - id: bisect
        if: failure() && steps.test.outcome == 'failure'
        uses: OWNER/torchbisect@main
        with:
          cmd: ${{ env.TEST }}
          # A version that is known to pass, such as good=torch==2.8, saves downloads.
          arguments: bad=torch==latest budget=1h
