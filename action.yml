name: torchbisect
description: Runs the script in a PyTorch bug report and comments with the release and commit that broke or fixed it.
branding:
  icon: git-commit
  color: orange

inputs:
  token:
    description: "A token with `issues: write` and `contents: read`."
    default: ${{ github.token }}
  login:
    description: The account that the token comments as. Needed only for a GitHub App's token.
  config:
    description: The configuration file, on the default branch or at an absolute path. On GitHub's runners a checkout comes first.
    default: .github/bisect.yml
  issue:
    description: The issue's number, for an event that names none. Defaults to the dispatch input `issue`.
  arguments:
    description: With `issue` or `cmd`, what would follow /bisect. Defaults to the dispatch input `arguments`.
  cmd:
    description: A test command of the checkout's, to bisect in place of an issue. The verdict goes to the job summary.
  project:
    description: With `cmd`, the checkout's folder. Defaults to the workspace.
  data:
    description: With `cmd`, files or folders that git ignores and the test reads, one a line.
  good-lock:
    description: With `cmd`, a lock file with which the test passes.
  bad-lock:
    description: With `cmd`, a lock file with which it fails.
  suite:
    description: With `cmd`, explain every test that the upgrade breaks. On a pull request, it finds the lock files and comments.
    default: "false"
  time-limit:
    description: When to stop and post the range so far. Keep it ten minutes or more below the job's timeout.
    default: 5h45m
  hand-over:
    description: Post nothing for a report that needs a GPU, because a later job will.
    default: "false"
  sandbox:
    description: "`docker`, or `none` to run strangers' code directly on the runner, beside the token."
    default: docker
  base-image:
    description: The image that the run images are built on.
  memory:
    description: The memory limit of each run, such as 6G.
  cache-dir:
    description: Where wheels, interpreters and clones are kept.
  cache-size:
    description: The cache's cap. 80% of the free disk and at most 40G, unless given.
  index-url:
    description: The general package index.
  release-index-url:
    description: An index in place of the profiles' release index.
  nightly-index-url:
    description: An index in place of the profiles' nightly index.
  repos:
    description: Clones in place of the profiles' repositories, one NAME=PATH or NAME=URL a line.
  profiles:
    description: Further package profiles, one file a line.
  model:
    description: A language model to ask if a report does not reproduce as it was read. It is sent the report and the runs' output.
  model-url:
    description: The model's endpoint, which speaks OpenAI's chat protocol.
  model-key:
    description: The endpoint's key, from a secret.
  results-dir:
    description: Where the verdict and logs are written. Defaults to a new folder under the runner's temporary one.
  python:
    description: The Python, 3.11 or later, that runs the bot itself.
    default: python3

outputs:
  status:
    description: found, not-reproduced, no-repro or inconclusive; with no verdict, ignored, answered, refused or error.
    value: ${{ steps.bot.outputs.status }}
  issue:
    description: The issue's number.
    value: ${{ steps.bot.outputs.issue }}
  headline:
    description: The verdict in one line. It can hold text from the report.
    value: ${{ steps.bot.outputs.headline }}
  commit:
    description: The first commit that the runs proved, if any.
    value: ${{ steps.bot.outputs.commit }}
  needs-gpu:
    description: "`true` when the report needs a CUDA GPU that this runner lacks."
    value: ${{ steps.bot.outputs.needs-gpu }}
  stopped:
    description: "`true` when the run ended early and can be resumed."
    value: ${{ steps.bot.outputs.stopped }}
  comment-url:
    description: The address of the answer, if there is one.
    value: ${{ steps.bot.outputs.comment-url }}
  verdict:
    description: The path of the JSON verdict, if there is one.
    value: ${{ steps.bot.outputs.verdict }}
  results-dir:
    description: The folder with the verdict and logs, if there is a verdict.
    value: ${{ steps.bot.outputs.results-dir }}

runs:
  using: composite
  steps:
    - name: Install torchbisect
      id: install
      shell: bash
      env:
        BOT_PYTHON: ${{ inputs.python }}
      run: |
        venv="$(mktemp -d "$RUNNER_TEMP/torchbisect-XXXXXX")"
        bash "$GITHUB_ACTION_PATH/action/install.sh" "$BOT_PYTHON" "$venv"
        echo "venv=$venv" >> "$GITHUB_OUTPUT"

    - name: Answer the event
      id: bot
      shell: bash
      env:
        BOT_VENV: ${{ steps.install.outputs.venv }}
        GITHUB_TOKEN: ${{ inputs.token }}
        BISECT_BOT_LOGIN: ${{ inputs.login }}
        BISECT_BOT_CONFIG: ${{ inputs.config }}
        BISECT_BOT_ISSUE: ${{ inputs.issue }}
        BISECT_BOT_ARGUMENTS: ${{ inputs.arguments }}
        BISECT_BOT_CMD: ${{ inputs.cmd }}
        BISECT_BOT_PROJECT: ${{ inputs.project }}
        BISECT_BOT_DATA: ${{ inputs.data }}
        BISECT_BOT_GOOD_LOCK: ${{ inputs.good-lock }}
        BISECT_BOT_BAD_LOCK: ${{ inputs.bad-lock }}
        BISECT_BOT_SUITE: ${{ inputs.suite }}
        BISECT_BOT_TIME_LIMIT: ${{ inputs.time-limit }}
        BISECT_BOT_HAND_OVER: ${{ inputs.hand-over }}
        BISECT_BOT_SANDBOX: ${{ inputs.sandbox }}
        BISECT_BOT_BASE_IMAGE: ${{ inputs.base-image }}
        BISECT_BOT_MEMORY: ${{ inputs.memory }}
        BISECT_BOT_CACHE_DIR: ${{ inputs.cache-dir }}
        BISECT_BOT_CACHE_SIZE: ${{ inputs.cache-size }}
        BISECT_BOT_INDEX_URL: ${{ inputs.index-url }}
        BISECT_BOT_RELEASE_INDEX_URL: ${{ inputs.release-index-url }}
        BISECT_BOT_NIGHTLY_INDEX_URL: ${{ inputs.nightly-index-url }}
        BISECT_BOT_REPOS: ${{ inputs.repos }}
        BISECT_BOT_PROFILES: ${{ inputs.profiles }}
        BISECT_BOT_MODEL: ${{ inputs.model }}
        BISECT_BOT_MODEL_URL: ${{ inputs.model-url }}
        BISECT_MODEL_KEY: ${{ inputs.model-key }}
        BISECT_BOT_RESULTS_DIR: ${{ inputs.results-dir }}
      # With exec, the runner's signals reach the bot, which then posts what it has.
      run: exec "$BOT_VENV/bin/python" -I -m torchbisect_bot
