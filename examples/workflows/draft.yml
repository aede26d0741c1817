# A template: `bisect init draft` writes it into your repository, with the Action's address filled in.
# The bot in draft mode, which also needs `draft: true` in .github/bisect.yml.
name: Bisect

# Anyone can cause these events. The bot checks roles itself and runs their code only in containers.
on: # zizmor: ignore[dangerous-triggers]
  issues:
    types: [opened, edited, labeled]
  issue_comment:
    types: [created]

permissions: {}

jobs:
  bisect:
    name: Bisect
    if: >-
      github.event_name != 'issue_comment' ||
      (!github.event.issue.pull_request && contains(github.event.comment.body, '/bisect'))
    runs-on: ubuntu-24.04
    permissions:
      actions: read # the draft of an earlier job
      contents: read # the configuration
      issues: write # comments, reactions and labels
    # A newcomer cancels a waiting job, so each command and label has a group of its own.
    concurrency:
      group: >-
        bisect-${{ github.event.issue.number }}-${{
        github.event.comment.id || github.event.label.id || 'report' }}
    steps:
      - id: bisect
        uses: OWNER/torchbisect@main
      - if: always() && steps.bisect.outputs.results-dir
        uses: actions/upload-artifact@bbbca2ddaa5d8feaa63e36b76fdaad77386f024f # v7.0.0
        with:
          name: bisect-draft-${{ steps.bisect.outputs.issue }} # `/bisect post` looks for this name
          path: ${{ steps.bisect.outputs.results-dir }}
          overwrite: true
