# A template: `bisect init sweep` writes it into your repository, with the Action's address filled in.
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
        env:
          SOURCE: OWNER/torchbisect@main
        run: |
          git init --quiet "$RUNNER_TEMP/torchbisect"
          cd "$RUNNER_TEMP/torchbisect"
          git fetch --quiet --depth 1 "$GITHUB_SERVER_URL/${SOURCE%@*}" "${SOURCE#*@}"
          git checkout --quiet FETCH_HEAD
          bash action/install.sh python3 "$RUNNER_TEMP/venv"
      - name: Sweep
        env:
          GITHUB_TOKEN: ${{ github.token }}
        # Add --comment 5 to tell at most five issues a week that they are fixed. Status 1 means cut short.
        run: >-
          "$RUNNER_TEMP/venv/bin/python" -I -m torchbisect sweep "$GITHUB_REPOSITORY" --label bug
          --sandbox docker --cache-size 9G --budget 5h
          --allow-package numpy --allow-package scipy --allow-package pillow
          --allow-package expecttest --allow-package hypothesis --allow-package psutil
          --markdown >> "$GITHUB_STEP_SUMMARY" || [ $? = 1 ]
