# A template: `bisect init` writes it into your repository, with the Action's address filled in.
# Runs the script in a bug report, and comments with the release and commit that broke or fixed it.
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
    steps:
      - id: bisect
        uses: OWNER/torchbisect@main
      - if: always() && steps.bisect.outputs.results-dir
        uses: actions/upload-artifact@bbbca2ddaa5d8feaa63e36b76fdaad77386f024f # v7.0.0
        with:
          name: bisect
          path: ${{ steps.bisect.outputs.results-dir }}
