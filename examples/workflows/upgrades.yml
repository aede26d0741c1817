# A template: `bisect init upgrades` writes it into your repository, with the Action's address filled in.
# For a project with a lock file: when an upgrade by Dependabot or Renovate fails the tests, say why.
name: Upgrades

on:
  # Never pull_request_target: a pull request's code runs here, so a fork must get no secret and no right to write.
  pull_request:
    paths: ["**/*.lock", "**/pylock*.toml", "**/*requirements*.txt", "requirements/**"]

permissions: {}

env:
  TEST: uv run --locked pytest

concurrency:
  group: upgrades-${{ github.event.pull_request.number }}
  cancel-in-progress: true

jobs:
  # Your own test job can take this one's place. It is apart because the new packages run on the runner itself.
  test:
    name: Test the upgrade
    if: contains(fromJSON('["dependabot[bot]", "renovate[bot]"]'), github.event.pull_request.user.login)
    runs-on: ubuntu-24.04
    permissions:
      contents: read # the checkout
    steps:
      - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with:
          persist-credentials: false
      - run: |
          pipx install uv
          sh -c "$TEST"

  explain:
    name: Explain what the upgrade breaks
    needs: test
    # After a later push that passes, it runs too, so that the comment says so.
    if: >-
      !cancelled() &&
      (needs.test.result == 'failure' || (needs.test.result == 'success' && github.event.pull_request.comments > 0))
    runs-on: ubuntu-24.04
    timeout-minutes: 130
    permissions:
      contents: read # the checkout
      pull-requests: write # the comment
    steps:
      - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with:
          fetch-depth: 2 # the base's lock file
          persist-credentials: false
      - id: bisect
        uses: OWNER/torchbisect@main
        with:
          suite: true
          cmd: ${{ env.TEST }}
          time-limit: 2h
      - if: always() && steps.bisect.outputs.results-dir
        uses: actions/upload-artifact@bbbca2ddaa5d8feaa63e36b76fdaad77386f024f # v7.0.0
        with:
          name: upgrade-causes
          path: ${{ steps.bisect.outputs.results-dir }}
