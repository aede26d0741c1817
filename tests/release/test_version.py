import subprocess
import sys

from support.actions import ROOT
from torchbisect import __version__


def test_only_the_packages_own_version_can_be_released():
    command = [sys.executable, ROOT / ".ci/notes.py"]
    right = subprocess.run([*command, f"v{__version__}"], capture_output=True, text=True)
    assert right.returncode == 0, right.stderr
    assert right.stdout.strip() in (ROOT / "CHANGELOG.md").read_text() and "\n## " not in right.stdout
    wrong = subprocess.run([*command, "v0.0.1"], capture_output=True, text=True)
    assert (wrong.returncode, wrong.stdout) == (1, "") and f"must be v{__version__}" in wrong.stderr
