#!/usr/bin/env bash
# install.sh PYTHON FOLDER: makes a virtual environment in FOLDER that runs this checkout's bot.
# The bot holds the repository's token, so every file that is installed must have a hash that is listed here.
set -euo pipefail
python=$1 venv=$2

if ! "$python" -I -c 'import sys; sys.exit(sys.version_info < (3, 11))'; then
    echo "::error::torchbisect needs Python 3.11 or later: add actions/setup-python, or set the input python."
    exit 2
fi
"$python" -I -m venv "$venv"

# uv reads the settings of the folder that it starts in, and the workspace may hold a project's own.
cd "$(dirname "$0")/.."
pip=("$venv/bin/python" -I -m pip --disable-pip-version-check)
"${pip[@]}" install --quiet --no-compile --require-hashes --only-binary :all: --requirement action/uv.txt

# uv does not read pip's settings, which is where most runners name their mirror.
mirror=${PIP_INDEX_URL:-$("${pip[@]}" config get global.index-url 2>/dev/null || true)}
if [ -n "$mirror" ] && [ -z "${UV_DEFAULT_INDEX:-}${UV_INDEX_URL:-}" ]; then
    export UV_DEFAULT_INDEX=$mirror
fi
"$venv/bin/uv" pip install --quiet --system-certs --python "$venv/bin/python" \
    --require-hashes --only-binary :all: --requirements action/requirements.txt

# The two packages run from where they are, since building a wheel would take tools that are not pinned.
site=("$venv"/lib/python*/site-packages)
printf '%s\n' "$PWD/bisect" "$PWD/bot" > "${site[0]}/torchbisect.pth"
