"""Write the exact versions and hashes that the Action installs, from pyproject.toml.

python .ci/pins.py                           keeps every pin that still fits
python .ci/pins.py --upgrade-package NAME    moves one, and --upgrade moves all
"""

import os
import subprocess
import sys
import tomllib
from pathlib import Path

from uv import find_uv_bin

ROOT = Path(__file__).parents[1]


def pin(output: str, *arguments: str, requirements: str = "") -> None:
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    command = [
        *(find_uv_bin(), "pip", "compile", "--quiet", "--universal", "--generate-hashes"),
        f"--python-version={project['requires-python'].removeprefix('>=')}",
        # Building a source distribution would run tools that are not pinned.
        "--only-binary=:all:",
        f"--output-file={output}",
        *arguments,
    ]
    variables = os.environ | {"UV_CUSTOM_COMPILE_COMMAND": "python .ci/pins.py"}
    if subprocess.run(command, cwd=ROOT, env=variables, input=requirements, text=True).returncode:
        sys.exit(1)


pin("action/requirements.txt", "pyproject.toml", "--extra=model", *sys.argv[1:])
pin("action/uv.txt", "-", "--constraints=action/requirements.txt", "--no-annotate", requirements="uv")
