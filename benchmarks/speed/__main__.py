"""Each row of the speed table beside its baseline: python benchmarks/speed [GROUP...] [--repeats N]

`torch2-empty` is the empty-cache rows of `torch2` alone, and `torch2-few` its uv row over four releases, which takes
15 GB. Those two run only when they are named.
It needs the `dev` extra, g++ and 50 GB of disk. The Docker row needs an engine, and is left out without one.
"""

import argparse
import os
import sys
import tempfile
from functools import partial
from pathlib import Path

sys.path.append(str(Path(__file__).resolve().parents[2] / "tests"))
os.environ["BISECT_NO_UPSTREAM"] = "1"

import native
import releases
import scale
from timing import HEADER

GROUPS = {
    "torch2": partial(releases.rows, releases.TORCH_2),
    "torch1": partial(releases.rows, releases.TORCH_1),
    "torch2-empty": partial(releases.rows, releases.TORCH_2, cached=False),
    "torch2-few": partial(releases.rows, releases.TORCH_2_FEW, cached=False),
    "native": native.rows,
    "scale": scale.rows,
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("groups", nargs="*", metavar="GROUP", help=f"of {', '.join(GROUPS)}; default: all")
    parser.add_argument("--repeats", type=int, default=3)
    options = parser.parse_args()
    if unknown := set(options.groups) - set(GROUPS):
        parser.error(f"there is no group {unknown.pop()}")
    print(HEADER, flush=True)
    for group in options.groups or [name for name in GROUPS if not name.startswith("torch2-")]:
        with tempfile.TemporaryDirectory() as folder:
            for row in GROUPS[group](Path(folder), options.repeats):
                print(row, flush=True)


main()
