"""Small real virtual environments, and probes to run in them."""

import subprocess
import sys
import textwrap
from datetime import date
from pathlib import Path

from torchbisect.core.probe import SCRIPT, Candidate, Environment, Probe, Step

CANDIDATE = Candidate(python="3", sources=(), as_of=date(2024, 1, 1))


def make_environment(root, files=None, prefix=None):
    """A virtual environment with `files` in its site-packages, on the Python at `prefix` or on this one."""
    python = prefix / "bin" / "python3" if prefix else Path(sys.executable).resolve()
    ask = "import sys; print('python%d.%d' % sys.version_info[:2])"
    name = subprocess.check_output([python, "-S", "-c", ask], text=True).strip()
    site_packages = root / "lib" / name / "site-packages"
    site_packages.mkdir(parents=True)
    (root / "bin").mkdir()
    (root / "bin" / "python").symlink_to(python)
    (root / "pyvenv.cfg").write_text(f"home = {python.parent}\ninclude-system-site-packages = false\n")
    for path, text in (files or {}).items():
        (site_packages / path).parent.mkdir(parents=True, exist_ok=True)
        (site_packages / path).write_text(textwrap.dedent(text))
    return Environment(root=root, site_packages=site_packages, mounts=(root, prefix or Path(sys.base_prefix)))


def probe_of(script, command=("python", SCRIPT), variables=None, files=None, **fields):
    files = {SCRIPT: script, **(files or {})}
    return Probe(
        steps=(Step(candidate=CANDIDATE, command=command, variables=variables or {}),),
        files={name: textwrap.dedent(text).lstrip("\n") for name, text in files.items()},
        **{"timeout": 60, **fields},
    )
