"""The files that make a checkout look installed: its metadata, its entry points and its programs."""

import re
from pathlib import PurePosixPath

from torchbisect.core.probe import PROGRAMS
from torchbisect.projects.declared import Declared

METADATA = str(PurePosixPath(PROGRAMS).parent)
"""A folder on Python's path."""
_TARGET = re.compile(r"([\w.]+)\s*:\s*([\w.]+)(?:\s*\[.*\])?")
_PROGRAM = """\
#!/usr/bin/env python
import sys
from {module} import {first}
if __name__ == "__main__":
    sys.exit({function}())
"""


def installed_files(declared: Declared) -> dict[str, str]:
    files = {}
    if re.fullmatch(r"[\w-]+", declared.name) and re.fullmatch(r"[\w.+!]+", declared.version):
        folder = f"{METADATA}/{declared.name.replace('-', '_')}-{declared.version}.dist-info"
        files[f"{folder}/METADATA"] = (
            f"Metadata-Version: 2.1\nName: {declared.name}\nVersion: {declared.version}\n"
        )
        if declared.entry_points:
            files[f"{folder}/entry_points.txt"] = "".join(
                f"[{group}]\n" + "".join(f"{name} = {target}\n" for name, target in points.items())
                for group, points in declared.entry_points.items()
            )
    for group in ("console_scripts", "gui_scripts"):
        for name, target in declared.entry_points.get(group, {}).items():
            if (found := _TARGET.fullmatch(target)) and re.fullmatch(r"\w[\w.+-]*", name):
                module, function = found.groups()
                first = function.partition(".")[0]
                files[f"{PROGRAMS}/{name}"] = _PROGRAM.format(module=module, first=first, function=function)
    return files
