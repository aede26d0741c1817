"""notes.py TAG: print that release's part of CHANGELOG.md, or fail if the tag, the package and the changelog disagree."""

import re
import runpy
import sys
from pathlib import Path

ROOT = Path(__file__).parents[1]

version = runpy.run_path(str(ROOT / "bisect/torchbisect/__init__.py"))["__version__"]
if sys.argv[1:] != [f"v{version}"]:
    sys.exit(f"The package's version is {version}, so the tag must be v{version}.")
_, *releases = re.split(r"^## ", (ROOT / "CHANGELOG.md").read_text(encoding="utf-8"), flags=re.MULTILINE)
for release in releases:
    heading, _, notes = release.partition("\n")
    if heading.split()[0] == version and notes.strip():
        print(notes.strip())
        break
else:
    sys.exit(f"CHANGELOG.md has nothing under the heading `## {version}`.")
