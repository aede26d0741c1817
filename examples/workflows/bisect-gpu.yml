# A template: `bisect init bisect-gpu` writes it into your repository, with the Action's address filled in.
# Every report starts on a CPU runner, and those that need CUDA go on to a GPU.
name: Bisect

# Anyone can cause these events. The bot checks roles itself and runs their code only in containers.
on: # zizmor: ignore[dangerous-triggers]
  issues:
    types: [opened, edited, labeled]
  issue_comment:
    types: [created]
  workflow_dispatch:
    inputs:
      issue:
        description: Issue number
        required: true
      arguments:
        description: What would follow /bisect, such as good=2.8
        required: false

permissions: {}

jobs:
  bisect:
    name: Bisect
    if: >-
      github.event_name != 'issue_comment' ||
      (!github.event.issue.pull_request && contains(github.event.comment.body, '/bisect'))
    runs-on: ubuntu-24.04
    permissions:
      contents: read # the configuration
      issues: write # comments, reactions and labels
    # A newcomer cancels a waiting job, so each command and label has a group of its own.
    concurrency:
      group: >-
        bisect-${{ github.event.issue.number || github.run_id }}-${{
        github.event.comment.id || github.event.label.id || 'report' }}
    outputs:
      needs-gpu: ${{ steps.bisect.outputs.needs-gpu }}
    steps:
      - id: bisect
        uses: OWNER/torchbisect@main
        with:
          # Strangers' code reaches the GPU only when a maintainer asks: by command, label or dispatch.
          # Set this to true, and drop the second half of the condition below, to send new issues too.
          hand-over: ${{ github.event.action != 'opened' && github.event.action != 'edited' }}
      - if: always() && steps.bisect.outputs.results-dir
        uses: actions/upload-artifact@bbbca2ddaa5d8feaa63e36b76fdaad77386f024f # v7.0.0
        with:
          name: bisect
          path: ${{ steps.bisect.outputs.results-dir }}

  gpu:
    name: Bisect on a GPU
    needs: bisect
    if: >-
      needs.bisect.outputs.needs-gpu == 'true' &&
      github.event.action != 'opened' && github.event.action != 'edited'
    runs-on: ${{ vars.BISECT_GPU_RUNNER || 'gpu' }} # your GPU runner's label
    permissions:
      contents: read # the configuration
      issues: write # comments, reactions and labels
    steps:
      # The bot needs Python 3.11 or later, and a GPU host may have only 3.10.
      - uses: actions/setup-python@5fda3b95a4ea91299a34e894583c3862153e4b97 # v7.0.0
        with:
          python-version: "3.12"
      # It handles the same event again, and posts the one answer.
      - id: bisect
        uses: OWNER/torchbisect@main
        with:
          cache-size: 100G
      - if: always() && steps.bisect.outputs.results-dir
        uses: actions/upload-artifact@bbbca2ddaa5d8feaa63e36b76fdaad77386f024f # v7.0.0
        with:
          name: bisect-gpu
          path: ${{ steps.bisect.outputs.results-dir }}
