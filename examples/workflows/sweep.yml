# Each week, which open bugs still fail on the newest build. The table goes to the job summary.
name: Sweep

on:
  schedule:
    - cron: "41 4 * * 0"
  workflow_dispatch:

permissions: {}

concurrency:
  group: sweep

jobs:
  sweep:
    name: Sweep
    runs-on: ubuntu-24.04
    permissions:
      issues: read # `write` for --comment
    steps:
      - name: Install torchbisect
        run: | # better: a commit's full hash
          python3 -m venv "$RUNNER_TEMP/venv"
          "$RUNNER_TEMP/venv/bin/pip" install --quiet git+https://github.com/OWNER/torchbisect@main
      - name: Sweep
        env:
          GITHUB_TOKEN: ${{ github.token }}
        # Add --comment 5 to tell at most five issues a week that they are fixed. Status 1 means cut short.
        run: >-
          "$RUNNER_TEMP/venv/bin/bisect" sweep "$GITHUB_REPOSITORY" --label bug
          --sandbox docker --cache-size 9G --budget 5h
          --allow-package numpy --allow-package scipy --allow-package pillow
          --allow-package expecttest --allow-package hypothesis --allow-package psutil
          --markdown >> "$GITHUB_STEP_SUMMARY" || [ $? = 1 ]
